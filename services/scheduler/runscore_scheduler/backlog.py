"""The backlog and the evaluators' verdicts, as metrics. After a crash the broker's own figures are wrong."""

from collections import Counter
from collections.abc import Iterator

from opentelemetry.metrics import Observation, get_meter

from runscore_contracts.evaluators import Verdict
from runscore_contracts.states import JobStatus
from runscore_contracts.status import Backlog
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.evaluators import reads as evaluators
from runscore_store.records.jobs import reads

_EVERY_SECS = 5

_latest: list[Backlog] = []
_verdicts: Counter[Verdict] = Counter()


def _jobs(_: object) -> Iterator[Observation]:
    for backlog in list(_latest):
        yield from (Observation(getattr(backlog, status), {"status": status.value}) for status in JobStatus)


def _oldest(_: object) -> list[Observation]:
    return [Observation(backlog.oldest_job_secs or 0) for backlog in list(_latest)]


def _evaluators(_: object) -> list[Observation]:
    return [Observation(_verdicts[verdict], {"verdict": verdict.value}) for verdict in Verdict if _latest]


_meter = get_meter("runscore")
_meter.create_observable_gauge("runscore.jobs", [_jobs], "{job}", "Jobs in flight, by `status`.")
_meter.create_observable_gauge(
    "runscore.oldest_job.age", [_oldest], "s", "The age of the oldest job in flight."
)
_meter.create_observable_gauge(
    "runscore.evaluators", [_evaluators], "{evaluator}", "Evaluators, by `verdict`."
)


@loop("measuring the backlog")
async def measure(backends: Backends) -> Rounds:
    try:
        while True:
            _latest[:] = [await reads.backlog(backends.database, None)]
            each = await evaluators.described(
                backends.database, None, await evaluators.every(backends.database, None)
            )
            counted = Counter(one.health.verdict for one in each)
            _verdicts.clear()
            _verdicts.update(counted)
            yield backends.settings.scaled(_EVERY_SECS)
    finally:
        _latest.clear()
