"""The servers and processes of a run. fsync and authentication are on throughout."""

import asyncio
import itertools
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import uvloop
from httpx_aiohttp import AiohttpTransport

from benchmarks import workloads
from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_cli.local.server import free_port
from tests.support import servers
from tests.support.api import ADMIN_KEY, ROOT, Api, eventually
from tests.support.running import Commands

WARM_UP_SESSIONS = 200


class Rig(ExitStack):
    def __init__(self, folder):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def __enter__(self):
        self.postgres = self.enter_context(PrivatePostgres(self.folder))
        self.nats = self.enter_context(PrivateNats(self.folder))
        port = free_port()
        command = [
            sys.executable,
            "-m",
            "uvicorn",
            "benchmarks.evaluator:app",
            "--port",
            str(port),
            "--no-access-log",
        ]
        self.enter_context(process([*command, "--log-level", "warning", "--lifespan", "off"], cwd=ROOT))
        self.evaluator = f"http://127.0.0.1:{port}"
        with Api(self.evaluator) as probe:
            eventually(probe.is_ready)
        return self

    @contextmanager
    def database(self):
        name = f"scratch_{uuid.uuid4().hex}"
        try:
            yield servers.create_database(self.postgres.url, name)
        finally:
            servers.sql(self.postgres.url, f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def runscore(self, database_url=None, *, evaluator_secs=None, services=(), **more):
        """`runscore up`; or each of `services` as a process of its own, ingest first."""
        with ExitStack() as cleanup:
            url = database_url or cleanup.enter_context(self.database())
            commands = Commands(self.folder)
            cleanup.callback(commands.stop_all)
            settings = {
                "database_url": url,
                "nats_url": self.nats.url,
                "nats_prefix": f"b{uuid.uuid4().hex}",
                **more,
            }
            settings |= {"admin_key": ADMIN_KEY, "evaluator_token": "token"}
            if evaluator_secs is not None:
                settings["evaluator_endpoint"] = f"{self.evaluator}/{evaluator_secs}"
            if services:
                commands.run("migrate", **settings)
                fronts = commands.serve(*services, **settings)[: services.count("ingest")]
            else:
                folder = self.folder / "up" / settings["nats_prefix"]
                fronts = [commands.start("up", "--data-dir", folder, **settings)]
            api = cleanup.enter_context(Api(fronts[0].url))
            api.database_url, api.process, api.ingest_urls = url, fronts[0], [one.url for one in fronts]
            yield api


@contextmanager
def process(command, **options):
    started = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield started
    finally:
        started.terminate()
        started.wait(60)


def command_secs_and_mib(rig, api, *words):
    """Returns how long a client command takes, and the most memory that it holds."""
    started = time.perf_counter()
    command = Commands(rig.folder).spawn(*words, runscore_url=api.url, runscore_key=ADMIN_KEY)
    watched, most = psutil.Process(command.pid), 0
    while command.poll() is None:
        most = max(most, watched.memory_info().rss)
        time.sleep(0.02)
    command.stdin.close()
    assert command.returncode == 0
    return time.perf_counter() - started, most / 2**20


def post_all(url, bodies, senders, headers=None):
    """Returns the seconds that it took. Several URLs are shared out among the senders."""
    urls = itertools.cycle([url] if isinstance(url, str) else url)

    async def run():
        remaining = iter(bodies)

        async def send(url):
            for body in remaining:
                (await client.post(url, content=body)).raise_for_status()

        everything = {"Authorization": f"Bearer {ADMIN_KEY}", **(headers or {})}
        async with httpx.AsyncClient(transport=AiohttpTransport(), headers=everything, timeout=300) as client:
            return await timed(*(send(next(urls)) for _ in range(senders)))

    return uvloop.run(run())


async def timed(*work):
    started = time.perf_counter()
    await asyncio.gather(*work)
    return time.perf_counter() - started


def rates(work, ours, theirs, unit, baseline):
    return work, f"{ours:,.0f} {unit}/s", f"{baseline}: {theirs:,.0f}/s", f"{ours / theirs:.2f}x"


def median_of_three(work, measure, unit, baseline):
    return median_of([measure() for _ in range(3)], work, unit, baseline)


def median_of(runs, work, unit, baseline):
    """Each of three runs has our rate and the baseline's. The row is of the run with the middle ratio."""
    low, middle, high = sorted(runs, key=lambda run: run[0] / run[1])
    *row, ratio = rates(work, *middle, unit, baseline)
    return *row, f"{ratio} ({low[0] / low[1]:.2f} to {high[0] / high[1]:.2f})"


def warm_up(api):
    """Opens its connections and loads its prices, as any server that is in use has."""
    post_all(f"{api.url}/v1/events", workloads.bodies(workloads.event_lines(WARM_UP_SESSIONS, 20, seed=2)), 4)
