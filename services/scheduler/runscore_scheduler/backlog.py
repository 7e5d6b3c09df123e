"""The backlog, as metrics. It is counted in Postgres: after a crash the broker's own figures are wrong."""

from collections.abc import Iterator

from opentelemetry.metrics import Observation, get_meter

from runscore_contracts.states import JobStatus
from runscore_contracts.status import Backlog
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.jobs import reads

_EVERY_SECS = 5

_latest: list[Backlog] = []


def _jobs(_: object) -> Iterator[Observation]:
    for backlog in list(_latest):
        yield from (Observation(getattr(backlog, status), {"status": status.value}) for status in JobStatus)


def _oldest(_: object) -> list[Observation]:
    return [Observation(backlog.oldest_job_secs or 0) for backlog in list(_latest)]


_meter = get_meter("runscore")
_meter.create_observable_gauge("runscore.jobs", [_jobs], "{job}", "Jobs in flight, by `status`.")
_meter.create_observable_gauge(
    "runscore.oldest_job.age", [_oldest], "s", "The age of the oldest job in flight."
)


@loop("measuring the backlog")
async def measure(backends: Backends) -> Rounds:
    try:
        while True:
            _latest[:] = [await reads.backlog(backends.database, None)]
            yield _EVERY_SECS
    finally:
        _latest.clear()
