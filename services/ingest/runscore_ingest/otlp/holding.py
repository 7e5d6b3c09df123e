"""Keeps spans and logs until their trace is whole or has waited long enough, and then stores their events."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from runscore_contracts.states import Permission
from runscore_ingest.otlp.advancing import Step
from runscore_ingest.otlp.wire import Span
from runscore_ingest.storing import Store, load_policy, storing
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_store.database.connections import Connection
from runscore_store.database.scope import Scope
from runscore_store.records import traces
from runscore_store.records.orgs.reads import Policy, UnknownOrgError
from runscore_store.records.traces import Trace, Wait

log = logging.getLogger(__name__)

_BATCH = 100
_CONVERT_IN_THREAD_SPANS = 1000

T = TypeVar("T")
Arrived = dict[str, dict[str, Span]]


@needs(Permission.EVENTS_ADD)
async def take_in(backends: Backends, scope: Scope, rules: Policy, arrived: Arrived) -> None:
    if rules.is_deleted:
        raise UnknownOrgError
    async with storing(backends, scope, rules) as (connection, store):
        locked = await traces.lock(connection, scope, list(arrived))
        waited = None if backends.settings.otlp_join_secs else Wait.FOR_JOINS
        await _advance(connection, scope, store, locked, arrived, waited)


@loop("releasing quiet traces")
async def release_quiet_traces(backends: Backends) -> Rounds:
    seconds = backends.settings.otlp_quiet_secs
    while True:
        yield 0.01 if await _release_some(backends, Wait.FOR_ROOT, seconds) else min(seconds / 2, 10)


@loop("releasing traces that waited for their logs")
async def release_joined_traces(backends: Backends) -> Rounds:
    seconds = backends.settings.otlp_join_secs
    while True:
        yield 0.01 if await _release_some(backends, Wait.FOR_JOINS, seconds) else min(seconds / 2 or 10, 10)


async def _release_some(backends: Backends, wait: Wait, seconds: float) -> bool:
    """Says whether there may be more. One that cannot be released goes to the back of the line."""

    async def release(scope: Scope, trace_ids: list[str]) -> None:
        async with storing(backends, scope, await load_policy(backends, scope)) as (connection, store):
            locked = await traces.lock_if_due(connection, scope, trace_ids, wait, seconds)
            await _advance(connection, scope, store, locked, {}, wait)

    found = await traces.due(backends.database, wait, seconds, _BATCH)
    for scope, trace_ids in found.items():
        for trace_id, error in await together_or_singly(trace_ids, partial(release, scope)):
            log.error("the trace %s cannot be released, and is kept for later", trace_id, exc_info=error)
            await traces.put_off(backends.database, scope, trace_id, wait)
    return sum(map(len, found.values())) == _BATCH


async def _advance(
    connection: Connection,
    scope: Scope,
    store: Store,
    locked: list[Trace],
    arrived: Arrived,
    waited: Wait | None,
) -> None:
    async def read_places(step: Step) -> None:
        if step.trace.has_places:
            span_ids = {span.span_id for span in step.spans}
            parent_ids = {span.parent_id for span in step.spans}
            step.add_places(await traces.places(connection, scope, step.trace, span_ids, parent_ids))

    steps = {trace.trace_id: Step(trace, arrived.get(trace.trace_id, {}), waited) for trace in locked}
    for step in steps.values():
        await read_places(step)
    placeable = [step.trace for step in steps.values() if step.trace.waiting and step.can_place]
    for trace_id, held in (await traces.held_spans(connection, scope, placeable)).items():
        await _aside_if_large(len(held), partial(steps[trace_id].add_held, held))
        await read_places(steps[trace_id])

    size = sum(len(step.spans) for step in steps.values())
    await store(
        await _aside_if_large(size, lambda: [event for step in steps.values() for event in step.take()])
    )
    await traces.save(connection, scope, locked)


async def _aside_if_large(spans: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if spans > _CONVERT_IN_THREAD_SPANS else work()
