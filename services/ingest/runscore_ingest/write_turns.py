"""Limits how many events one organisation has under way, so that its import does not slow another's requests.

The event loop gives every task a step in turn. A small request therefore waits, at each of its own steps, for a step
of each large one that is under way.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from runscore_runtime.waiting import until_set
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope

# No request counts for more than this many events, so one at a time always fits.
_EVENTS_BESIDE_OTHERS = 500
_EVENTS_WHEN_ALONE = 2000
_IS_ACTIVE_FOR_SECS = 2
# If none of an organisation's requests ends in this time, they may be waiting for a lock, and one more starts.
_STUCK_AFTER_SECS = 0.5


class _OrgLine:
    def __init__(self) -> None:
        self.events_under_way = 0
        self.front = asyncio.Lock()
        self.has_finished_one = asyncio.Event()


class WriteTurns:
    def __init__(self) -> None:
        self._lines = defaultdict[int, _OrgLine](_OrgLine)
        # These are the last two organisations that sent anything, and when. The later one is last.
        self._last_sent_at: dict[int, float] = {}

    def note_request(self, scope: Scope) -> None:
        others = [pair for pair in self._last_sent_at.items() if pair[0] != scope.org_id]
        self._last_sent_at = dict([*others[-1:], (scope.org_id, time.monotonic())])

    @asynccontextmanager
    async def turn_for(self, scope: Scope, events: int) -> AsyncIterator[None]:
        """Waits, behind the organisation's earlier requests only, until it has room for so many more events."""
        self.note_request(scope)
        line, size = self._lines[scope.org_id], min(events, _EVENTS_BESIDE_OTHERS)
        async with line.front:
            while line.events_under_way + size > self._room_for(scope):
                line.has_finished_one.clear()
                await until_set(line.has_finished_one, at_most_secs=_STUCK_AFTER_SECS)
                if not line.has_finished_one.is_set():
                    break
            line.events_under_way += size
        try:
            yield
        finally:
            line.events_under_way -= size
            line.has_finished_one.set()

    def _room_for(self, scope: Scope) -> int:
        since = time.monotonic() - _IS_ACTIVE_FOR_SECS
        has_company = any(org_id != scope.org_id and at > since for org_id, at in self._last_sent_at.items())
        return _EVENTS_BESIDE_OTHERS if has_company else _EVENTS_WHEN_ALONE


_turns = WeakKeyDictionary[Database, WriteTurns]()


def write_turns_for(database: Database) -> WriteTurns:
    return _turns.get(database) or _turns.setdefault(database, WriteTurns())
