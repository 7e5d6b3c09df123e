"""What `runscore up` takes to start and to keep."""

import shutil
import time

import psutil

from benchmarks import mlflow
from runscore_contracts.limits import MIB
from tests.support.api import ADMIN_KEY, Api
from tests.support.running import Commands


def _python_mib(process):
    tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return sum(one.memory_info().rss for one in tree if one.name() not in ("postgres", "nats-server")) / MIB


def footprint(rig):
    commands, folder = Commands(rig.folder), rig.folder / "own-servers"
    starts = []
    for _ in range(6):
        started = time.perf_counter()
        up = commands.start(
            "up", "--data-dir", folder, admin_key=ADMIN_KEY, evaluator_endpoint=f"{rig.evaluator}/0"
        )
        starts.append(time.perf_counter() - started)
        with Api(up.url) as api:
            assert api.is_ready()
            api.add_run()
            api.result()
        ours = _python_mib(up)
        commands.stop_all()
    shutil.rmtree(folder)
    least, _, our_secs, _, most = sorted(starts[1:])
    with rig.database() as url:
        for _ in range(2):
            with mlflow.serving(rig, url) as (_, server, their_secs):
                time.sleep(15)
                theirs = _python_mib(server)
    yield (
        "`up`: resident memory, less Postgres and NATS",
        f"{ours:.0f} MiB",
        f"MLflow: {theirs:,.0f} MiB",
        f"{theirs / ours:.0f}x less",
    )
    yield (
        "`up`: second start until ready",
        f"{our_secs:.1f} s ({least:.1f} to {most:.1f})",
        f"MLflow: {their_secs:.1f} s",
        f"{their_secs / our_secs:.1f}x",
    )
