"""The backlog and the evaluators' verdicts, as metrics. After a crash the broker's own figures are wrong."""

from collections import Counter
from functools import partial

from opentelemetry.metrics import Observation, get_meter

from runscore_contracts.evaluators import Verdict
from runscore_contracts.states import JobStatus
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.evaluators import reads as evaluators
from runscore_store.records.jobs import reads

_EVERY_SECS = 5

_GAUGES = {
    "runscore.jobs": ("{job}", "Jobs in flight, by `status`."),
    "runscore.oldest_job.age": ("s", "The age of the oldest job in flight."),
    "runscore.evaluators": ("{evaluator}", "Evaluators, by `verdict`."),
}
_latest: dict[str, list[Observation]] = {}


def _observe(name: str, _: object) -> list[Observation]:
    return _latest.get(name, [])


for _name, (_unit, _description) in _GAUGES.items():
    get_meter("runscore").create_observable_gauge(_name, [partial(_observe, _name)], _unit, _description)


@loop("measuring the backlog")
async def measure_backlog(backends: Backends) -> Rounds:
    database = backends.database
    try:
        while True:
            backlog = await reads.load_backlog(database, None)
            rows = await evaluators.list_evaluators(database, None)
            described = await evaluators.describe_evaluators(database, None, rows)
            verdicts = Counter(evaluator.health.verdict for evaluator in described)
            by_status = [Observation(getattr(backlog, one), {"status": one.value}) for one in JobStatus]
            by_verdict = [Observation(verdicts[one], {"verdict": one.value}) for one in Verdict]
            _latest["runscore.jobs"], _latest["runscore.evaluators"] = by_status, by_verdict
            _latest["runscore.oldest_job.age"] = [Observation(backlog.oldest_job_secs or 0)]
            yield backends.settings.scaled(_EVERY_SECS)
    finally:
        _latest.clear()
