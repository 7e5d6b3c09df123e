"""Keeps spans until their root comes or their trace goes quiet, and then stores their events."""

import asyncio
import logging
from functools import partial

import msgspec

from runscore_contracts.states import Permission
from runscore_domain.session_facts import NewEvent
from runscore_ingest.otlp.converting import convert
from runscore_ingest.otlp.placing import Place
from runscore_ingest.otlp.wire import Span
from runscore_ingest.storing import Store, storing
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_store.database import Connection
from runscore_store.scope import Scope
from runscore_store.traces import writes as traces
from runscore_store.traces.writes import Trace

log = logging.getLogger(__name__)

_QUIET_BATCH = 100
_CONVERT_IN_THREAD_SPANS = 1000

_decode_span = msgspec.json.Decoder(Span).decode
_decode_placed = msgspec.json.Decoder(dict[str, Place]).decode

Arrived = dict[str, dict[str, Span]]


@needs(Permission.EVENTS_ADD)
async def take_in(backends: Backends, scope: Scope, arrived: Arrived) -> None:
    async with storing(backends, scope) as (connection, store):
        locked = await traces.lock(connection, scope, list(arrived))
        for trace in locked:
            trace.rooted |= any(span.is_root for span in arrived[trace.trace_id].values())
        await _advance(connection, scope, store, locked, arrived, give_up_waiting=False)


@loop("releasing quiet traces")
async def release_quiet_traces(backends: Backends) -> Rounds:
    """A trace that cannot be released goes to the back of the line, so that it holds up no other."""
    database, quiet_secs = backends.database, backends.settings.otlp_quiet_secs

    async def release(scope: Scope, trace_ids: list[str]) -> None:
        async with storing(backends, scope) as (connection, store):
            locked = await traces.lock_if_quiet(connection, scope, trace_ids, quiet_secs)
            await _advance(connection, scope, store, locked, {}, give_up_waiting=True)

    while True:
        found = await traces.quiet(database, quiet_secs, _QUIET_BATCH)
        for scope, trace_ids in found.items():
            for trace_id, error in await together_or_singly(trace_ids, partial(release, scope)):
                log.error("the trace %s cannot be released, and is kept for later", trace_id, exc_info=error)
                await traces.put_off(database, scope, trace_id)
        is_full = sum(map(len, found.values())) == _QUIET_BATCH
        yield 0.01 if is_full else min(quiet_secs / 2, 10)


async def _advance(
    connection: Connection,
    scope: Scope,
    store: Store,
    locked: list[Trace],
    arrived: Arrived,
    *,
    give_up_waiting: bool,
) -> None:
    # Until a trace has a root, nothing of it can be placed, so what it holds is not read again and again.
    placeable = [trace for trace in locked if trace.rooted or give_up_waiting]
    held = await traces.held_spans(connection, scope, placeable)

    def work() -> list[NewEvent]:
        return [
            event
            for trace in locked
            for event in _advance_one(
                trace, held.get(trace.trace_id), arrived.get(trace.trace_id, {}), give_up_waiting
            )
        ]

    size = sum(map(len, held.values())) + sum(map(len, arrived.values()))
    await store(await asyncio.to_thread(work) if size > _CONVERT_IN_THREAD_SPANS else work())
    await traces.save(connection, scope, locked)


def _advance_one(
    trace: Trace, held: list[str] | None, arrived: dict[str, Span], give_up_waiting: bool
) -> list[NewEvent]:
    placed = _decode_placed(trace.placed)
    earlier = {span.span_id: span for span in map(_decode_span, held or ())}
    new = {
        span_id: span for span_id, span in arrived.items() if span_id not in placed and span_id not in earlier
    }
    events = []
    if (new and trace.rooted) or give_up_waiting:
        events = convert(trace.trace_id, earlier | new, placed, give_up_waiting=give_up_waiting)
    if events:
        trace.placed = msgspec.json.encode(placed).decode()
        trace.session_id = trace.session_id or events[0].session_id
    trace.to_release = [span_id for span_id in earlier if span_id in placed or give_up_waiting]
    trace.to_hold = {
        span_id: msgspec.json.encode(span).decode() for span_id, span in new.items() if span_id not in placed
    }
    unread = trace.waiting and held is None and not give_up_waiting
    trace.waiting = bool(unread or trace.to_hold or len(trace.to_release) < len(earlier))
    return events
