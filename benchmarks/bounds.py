"""What clients that stall or go away, and very large inputs, cost the others."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import psutil

from benchmarks import workloads
from benchmarks.history import database_of
from benchmarks.rig import post_all
from runscore_contracts.limits import MIB
from tests.support.api import Api, event
from tests.support.stalling import stalled, stalled_upload


@contextmanager
def _beside(api, probe):
    """Gives the longest that `probe` took, and the most memory that the server gained, within the block."""
    server, finished = psutil.Process(api.process.pid), threading.Event()
    before, worst = server.memory_info().rss, SimpleNamespace(ms=0, mib=0)

    def watch():
        with Api(api.url) as other:
            while not finished.wait(0.02):
                asked = time.perf_counter()
                probe(other)
                worst.ms = max(worst.ms, 1000 * (time.perf_counter() - asked))
                worst.mib = max(worst.mib, (server.memory_info().rss - before) / MIB)

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield worst
        finally:
            finished.set()
        watching.result()


def _tiny_event(api):
    api.add(event("note", time.time() % 1000, "tiny"))


def _row(work, worst, waited="a tiny event"):
    return work, f"{worst.mib:.0f} MiB more; {waited} waited up to {worst.ms:.0f} ms", "", ""


def stalls(rig):
    with rig.runscore() as api:
        post_all(f"{api.url}/v1/events", workloads.bodies(workloads.event_lines(1, 65_000), 2000), 1)
        path = f"/v1/sessions/{api.sessions()[0]['session_id']}/export"
        size = f"{len(api.get(path).content) / MIB:.0f} MiB"
        with _beside(api, _tiny_event) as worst, ExitStack() as open_ones:
            for _ in range(20):
                open_ones.enter_context(stalled(api, f"GET {path}"))
            time.sleep(35)
        yield _row(f"20 stalled readers of an export of {size}", worst)

        def export(_):
            with Api(api.url) as reader:
                reader.get(path).raise_for_status()

        with _beside(api, _tiny_event) as worst, ThreadPoolExecutor(12) as pool:
            list(pool.map(export, range(12)))
        yield _row(f"12 exports of {size} at once", worst)

        with _beside(api, _tiny_event) as worst, ExitStack() as open_ones:
            for _ in range(40):
                open_ones.enter_context(stalled_upload(api, 4 * MIB))
            time.sleep(5)
        yield _row("40 stalled uploads of 4 MiB", worst)

    with rig.runscore(database_of(rig, 1_000_000)) as api:
        with _beside(api, lambda other: other.read("/v1/sessions", limit=1)) as worst:
            with ExitStack() as open_ones:
                for _ in range(30):
                    open_ones.enter_context(stalled(api, "GET /v1/events?search=zebra"))
                time.sleep(0.5)
            time.sleep(5)
        yield _row("30 searches of 5M events, given up after 0.5 s", worst, "a one-row list")
