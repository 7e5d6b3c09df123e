"""Stores a batch, and announces the sessions that it ends."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from runscore_contracts.events import IngestOptions
from runscore_contracts.states import Permission
from runscore_domain.new_events import NewEvent, apply_org_prices
from runscore_ingest.announcing import announce_ends
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.telemetry import metrics
from runscore_runtime.telemetry.tracing import current_traceparent, start_linked_trace
from runscore_store.database.connections import Connection
from runscore_store.database.scope import Scope
from runscore_store.records.events.writes import append_events
from runscore_store.records.labels.by_trace import adopt_waiting_labels
from runscore_store.records.orgs.reads import IngestPolicy, UnknownOrgError, load_ingest_policy

AS_LIVE = IngestOptions()


def traceparents_for_sessions(sessions: int) -> list[str | None]:
    return [current_traceparent()] if sessions == 1 else [start_linked_trace() for _ in range(sessions)]


StoreEvents = Callable[[Sequence[NewEvent]], Awaitable[set[str]]]
"""This function returns the ids of the sessions that an import skips."""


async def load_org_policy(backends: Backends, scope: Scope, options: IngestOptions = AS_LIVE) -> IngestPolicy:
    async with backends.database.connection() as connection:
        rules = await load_ingest_policy(connection, scope.org_id)
    return rules._replace(is_history=options.history, is_import=options.importing)


@asynccontextmanager
async def event_transaction(
    backends: Backends, scope: Scope, rules: IngestPolicy
) -> AsyncIterator[tuple[Connection, StoreEvents]]:
    """Yields a transaction and the function that stores events in it. Ends are published after the commit."""
    ended_ids: list[str] = []
    traced_ids: set[str] = set()
    accepted = 0

    async def price_and_append(events: Sequence[NewEvent]) -> set[str]:
        nonlocal accepted
        if not events or rules.is_deleted:
            return set()
        apply_org_prices(events, rules.prices)
        outcome = await append_events(connection, scope, rules, events, traceparents_for_sessions)
        traced_ids.update(event.session_id for event in events if event.is_traced)
        ended_ids.extend(outcome.ended_ids)
        accepted += sum(event.session_id not in outcome.skipped_ids for event in events)
        return outcome.skipped_ids

    async with backends.database.transaction(scope=scope) as connection:
        yield connection, price_and_append
        if traced_ids:
            await adopt_waiting_labels(connection, scope.org_id, traced_ids)
    if accepted:
        metrics.events.add(accepted, {"outcome": "accepted"})
    if ended_ids:
        announce_ends(backends.broker, scope, ended_ids)


@needs(Permission.EVENTS_ADD)
async def store_events(
    backends: Backends, scope: Scope, rules: IngestPolicy, events: Sequence[NewEvent]
) -> set[str]:
    """Returns the ids of the sessions that an import skips."""
    if rules.is_deleted:
        raise UnknownOrgError
    async with event_transaction(backends, scope, rules) as (_, store):
        return await store(events)
