"""Stores a batch, and announces the sessions that it ends."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from runscore_contracts.messages import SessionEnded
from runscore_domain.session_facts import NewEvent
from runscore_runtime.backends import Backends
from runscore_runtime.telemetry import metrics
from runscore_runtime.telemetry.tracing import branch_trace, current_traceparent
from runscore_store.database import Connection
from runscore_store.events.writes import append


def traces_for(sessions: int) -> list[str | None]:
    return [current_traceparent()] if sessions == 1 else [branch_trace() for _ in range(sessions)]


Store = Callable[[Sequence[NewEvent]], Awaitable[None]]


@asynccontextmanager
async def storing(backends: Backends) -> AsyncIterator[tuple[Connection, Store]]:
    """One transaction, and the function that stores events in it. Ends are announced after the commit."""
    ended: list[str] = []
    accepted = 0

    async def store(events: Sequence[NewEvent]) -> None:
        nonlocal accepted
        if events:
            evaluator_set = bool(backends.settings.evaluator_endpoint)
            ended.extend(await append(connection, events, evaluator_set=evaluator_set, trace_for=traces_for))
            accepted += len(events)

    async with backends.database.transaction() as connection:
        yield connection, store
    if accepted:
        metrics.events.add(accepted, {"outcome": "accepted"})
    backends.broker.publish_soon([SessionEnded(session_id=session_id) for session_id in ended])
