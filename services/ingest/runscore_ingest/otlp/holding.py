"""Keeps spans and logs until their trace is whole or has waited long enough, and then stores their events."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from runscore_contracts.states import Permission
from runscore_ingest.otlp.trace_update import TraceUpdate
from runscore_ingest.otlp.wire import Span
from runscore_ingest.storing import StoreEvents, event_transaction, load_org_policy
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_store.database.connections import Connection
from runscore_store.database.scope import Scope
from runscore_store.records import traces, unread_senders
from runscore_store.records.orgs.reads import IngestPolicy, UnknownOrgError
from runscore_store.records.traces import LockedTrace, TraceWait

log = logging.getLogger(__name__)

_BATCH = 100
_LOOK_AFTER_SECS = 3
_DROP_SENDERS_EVERY_SECS = 600
_CONVERT_IN_THREAD_SPANS = 1000

T = TypeVar("T")
Arrived = dict[str, dict[str, Span]]


@needs(Permission.EVENTS_ADD)
async def ingest_spans(backends: Backends, scope: Scope, rules: IngestPolicy, arrived: Arrived) -> None:
    if rules.is_deleted:
        raise UnknownOrgError
    async with event_transaction(backends, scope, rules) as (connection, store):
        locked = await traces.lock_traces(connection, scope, list(arrived))
        waited = None if backends.settings.otlp_join_secs else TraceWait.FOR_JOINS
        # What is released later would no longer be known as history.
        waited = TraceWait.FOR_ROOT if rules.is_import or rules.is_history else waited
        await _update_traces(connection, scope, store, locked, arrived, waited)


@loop("releasing quiet traces")
async def release_quiet_traces(backends: Backends) -> Rounds:
    seconds = backends.settings.otlp_quiet_secs
    while True:
        has_more = await _release_due_traces(backends, TraceWait.FOR_ROOT, seconds)
        yield 0.01 if has_more else min(seconds / 2, 10)


@loop("releasing traces that waited for their logs")
async def release_joined_traces(backends: Backends) -> Rounds:
    seconds = backends.settings.otlp_join_secs
    while True:
        has_more = await _release_due_traces(backends, TraceWait.FOR_JOINS, seconds)
        yield 0.01 if has_more else min(seconds / 2 or 10, 10)


@loop("looking at held traces")
async def look_at_held_traces(backends: Backends) -> Rounds:
    """Shows each as an open run, or counts its spans as unread. The loop rests for as long as it has worked."""
    seconds = backends.settings.scaled(_LOOK_AFTER_SECS)
    while True:
        started = time.monotonic()
        has_more = await _release_due_traces(backends, TraceWait.FOR_A_LOOK, seconds)
        yield max(time.monotonic() - started, 0 if has_more else seconds / 3)


@loop("forgetting old senders of unread spans")
async def drop_old_unread_senders(backends: Backends) -> Rounds:
    while True:
        await unread_senders.drop_old_senders(backends.database)
        yield backends.settings.scaled(_DROP_SENDERS_EVERY_SECS)


async def _release_due_traces(backends: Backends, wait: TraceWait, seconds: float) -> bool:
    """Returns whether more may be due. A trace that cannot be released goes to the back of the line."""

    async def release_traces(scope: Scope, trace_ids: list[str]) -> None:
        rules = await load_org_policy(backends, scope)
        async with event_transaction(backends, scope, rules) as (connection, store):
            locked = await traces.lock_due_traces(connection, scope, trace_ids, wait, seconds)
            await _update_traces(connection, scope, store, locked, {}, wait)

    found = await traces.find_due_trace_ids(backends.database, wait, seconds, _BATCH)
    for scope, trace_ids in found.items():
        for trace_id, error in await together_or_singly(trace_ids, partial(release_traces, scope)):
            log.error("the trace %s cannot be released, and is kept for later", trace_id, exc_info=error)
            await traces.restart_trace_wait(backends.database, scope, trace_id, wait)
    return any(len(trace_ids) == _BATCH for trace_ids in found.values())


async def _update_traces(
    connection: Connection,
    scope: Scope,
    store: StoreEvents,
    locked: list[LockedTrace],
    arrived: Arrived,
    waited: TraceWait | None,
) -> None:
    async def load_places_into(update: TraceUpdate) -> None:
        if update.trace.has_places:
            span_ids = {span.span_id for span in update.spans}
            parent_ids = {span.parent_id for span in update.spans}
            places = await traces.load_nearby_places(connection, scope, update.trace, span_ids, parent_ids)
            update.add_places(places)

    updates = {
        trace.trace_id: TraceUpdate(trace, arrived.get(trace.trace_id, {}), waited) for trace in locked
    }
    for update in updates.values():
        await load_places_into(update)
    placeable = [one.trace for one in updates.values() if one.trace.waiting and one.can_place_spans]
    for trace_id, held in (await traces.load_held_spans(connection, scope, placeable)).items():
        await _run_in_thread_if_large(len(held), partial(updates[trace_id].add_held_spans, held))
        await load_places_into(updates[trace_id])

    size = sum(len(update.spans) for update in updates.values())
    events = (event for update in updates.values() for event in update.convert_ready_spans())
    await store(await _run_in_thread_if_large(size, lambda: list(events)))
    await traces.save_traces(connection, scope, locked)
    unread = (change for update in updates.values() for change in update.unread_changes)
    await unread_senders.add_unread_spans(connection, scope, unread)


async def _run_in_thread_if_large(spans: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if spans > _CONVERT_IN_THREAD_SPANS else work()
