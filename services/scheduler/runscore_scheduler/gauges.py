"""The backlog, as metrics. It is counted in Postgres: after a crash the broker's own figures are wrong."""

from collections.abc import Iterator

from opentelemetry.metrics import Observation, get_meter

from runscore_contracts.api import Backlog
from runscore_contracts.states import JobStatus
from runscore_runtime.backends import Backends
from runscore_runtime.waiting import pause
from runscore_store.database import StoreUnavailableError
from runscore_store.jobs import reads as jobs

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


async def measure_backlog(backends: Backends) -> None:
    while True:
        try:
            _latest[:] = [await jobs.backlog(backends.database)]
        except StoreUnavailableError:
            _latest.clear()
        await pause(_EVERY_SECS)
