"""Parses and stores request bodies. Small ones that arrive together share a transaction, and its wait for the disk."""

import asyncio
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from runscore_contracts.events import IngestOptions, Receipt
from runscore_domain.errors import UnavailableError
from runscore_domain.new_events import NewEvent
from runscore_ingest.events.parsing import ParsedBody, parse_body
from runscore_ingest.storing import AS_LIVE, load_org_policy, store_events
from runscore_ingest.write_turns import write_turns_for
from runscore_runtime.backends import Backends
from runscore_runtime.batching import Batcher
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope

# Only a larger body is parsed in a thread. A smaller one takes less time than it would lose by sharing the GIL.
_PARSE_IN_THREAD_BYTES = 512 * 1024
_SMALL_BYTES = 8 * 1024
_MOST_TOGETHER = 128
# A transaction that takes longer is waiting for a lock, which must not hold up other sessions.
_STUCK_AFTER_SECS = 0.25


async def _parse_and_store_bodies(
    backends: Backends, scope: Scope, bodies: list[bytes], options: IngestOptions = AS_LIVE
) -> list[Receipt]:
    """Empties `bodies`, so that their memory is free while the events are written."""
    rules = await load_org_policy(backends, scope, options)

    def parse_bodies() -> list[ParsedBody]:
        return [parse_body(body, rules.redactor) for body in bodies]

    # Masking takes several times as long as parsing.
    is_long = sum(map(len, bodies)) * (10 if rules.redactor else 1) > _PARSE_IN_THREAD_BYTES
    batches = await asyncio.to_thread(parse_bodies) if is_long else parse_bodies()
    bodies.clear()
    events = _distinct_events(batches)
    skipped_ids = await store_events(backends, scope, rules, events) if events else set()
    return [_receipt_for(batch, skipped_ids) for batch in batches]


def _receipt_for(batch: ParsedBody, skipped_ids: set[str]) -> Receipt:
    return Receipt(
        accepted=sum(event.session_id not in skipped_ids for event in batch.events),
        skipped=batch.skipped,
        errors=batch.refusals,
        warnings=batch.warnings,
        skipped_sessions=sorted(skipped_ids),
    )


def _distinct_events(batches: Sequence[ParsedBody]) -> Sequence[NewEvent]:
    """Equal lines in different requests are one event."""
    if len(batches) == 1:
        return batches[0].events
    return list({event.fingerprint: event for batch in batches for event in batch.events}.values())


class _BodyBatcher:
    """Batches one organisation's requests. A request that finds no other under way goes alone, in its own trace."""

    def __init__(self) -> None:
        self._under_way = 0
        self._busy_since: float | None = None
        self._batcher = Batcher(self._store_bodies_together, _MOST_TOGETHER)

    async def _store_bodies_together(self, requests: list[tuple[Backends, Scope, bytes]]) -> list[Receipt]:
        self._busy_since = time.monotonic()
        try:
            return await _parse_and_store_bodies(*requests[0][:2], [body for *_, body in requests])
        finally:
            self._busy_since = None

    async def parse_and_store(self, backends: Backends, scope: Scope, body: bytes) -> Receipt:
        is_stuck = self._busy_since and time.monotonic() - self._busy_since > _STUCK_AFTER_SECS
        self._under_way += 1
        try:
            if self._under_way > 1 and not is_stuck:
                try:
                    return await self._batcher.submit((backends, scope, body))
                except UnavailableError:
                    raise
                except Exception:
                    # The request is tried again alone, because the fault may be another request's.
                    pass
            return (await _parse_and_store_bodies(backends, scope, [body]))[0]
        finally:
            self._under_way -= 1


_batchers = WeakKeyDictionary[Database, dict[int, _BodyBatcher]]()


async def parse_and_store_body(
    backends: Backends, scope: Scope, held: list[bytes], options: IngestOptions
) -> Receipt:
    """`held` is a list of the one body. The list is emptied, so that the body's memory can be freed."""
    turns = write_turns_for(backends.database)
    if len(held[0]) > _SMALL_BYTES or options != AS_LIVE:
        async with turns.turn_for(scope, events=held[0].count(b'"session_id"')):
            return (await _parse_and_store_bodies(backends, scope, held, options))[0]
    turns.note_request(scope)
    by_org = _batchers.setdefault(backends.database, {})
    batcher = by_org.get(scope.org_id) or by_org.setdefault(scope.org_id, _BodyBatcher())
    return await batcher.parse_and_store(backends, scope, held.pop())
