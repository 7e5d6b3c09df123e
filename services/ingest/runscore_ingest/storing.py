"""Stores a batch, and announces the sessions that it ends."""

from collections.abc import Sequence

from runscore_contracts.messages import SessionEnded
from runscore_runtime import metrics
from runscore_runtime.backends import Backends
from runscore_runtime.telemetry import branch_trace, current_traceparent
from runscore_store.appending import append
from runscore_store.session_state import NewEvent


def traces_for(sessions: int) -> list[str | None]:
    return [current_traceparent()] if sessions == 1 else [branch_trace() for _ in range(sessions)]


async def store(backends: Backends, events: Sequence[NewEvent]) -> None:
    evaluator_set = bool(backends.settings.evaluator_endpoint)
    ended = await append(backends.database, events, evaluator_set=evaluator_set, trace_for=traces_for)
    metrics.events.add(len(events), {"outcome": "accepted"})
    backends.broker.publish_soon([SessionEnded(session_id=session_id) for session_id in ended])
