"""How many of one evaluator's jobs a dispatcher may hold, and how many of those may be in a call."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress

# Claiming ahead is what makes batches when calls are quick. It takes what should start within this time.
_AHEAD_SECS = 0.1
_MOST_AHEAD = 64
_START_WITHIN_SECS = 0.5
_WAIT_FOR_ROOM_SECS = 0.25
_SMOOTHING = 0.1


class NoSlotError(Exception):
    """The calls ahead of this one are taking longer than those before them did."""


class Slots:
    """A backfill is never in a hurry, so it leaves half of everything to live sessions."""

    def __init__(self, calls: int, *, may_claim_ahead: bool) -> None:
        self._size = calls
        self._may_claim_ahead = may_claim_ahead
        self._calls = asyncio.Semaphore(calls)
        self._backfill_calls = asyncio.Semaphore(max(calls // 2, 1))
        self._held = self._held_by_backfills = 0
        self._freed = asyncio.Event()
        self._in_line = asyncio.Lock()
        self._call_secs = math.inf

    @property
    def _jobs_to_claim_ahead(self) -> int:
        wanted = self._size * _AHEAD_SECS / self._call_secs
        return min(int(wanted), _MOST_AHEAD) if self._may_claim_ahead else 0

    def _free_count(self, is_backfill: bool) -> int:
        most = self._size + self._jobs_to_claim_ahead
        room = most - self._held
        return min(room, max(most // 2, 1) - self._held_by_backfills) if is_backfill else room

    async def wait_for_room(self, *, is_backfill: bool) -> int:
        """Waits until enough slots are free for a fetch to be worthwhile, and returns how many are."""
        # While half of what was claimed ahead is still waiting there is no hurry, and the next batch grows.
        while self._free_count(is_backfill) < max(self._jobs_to_claim_ahead // (4 if is_backfill else 2), 1):
            self._freed.clear()
            await self._freed.wait()
        return self._free_count(is_backfill)

    async def hold(self, wanted: int, *, is_backfill: bool) -> int:
        """Takes up to `wanted` slots and returns how many. Another queue may have taken some meanwhile."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_ROOM_SECS), self._in_line:
                while (given := min(wanted, self._free_count(is_backfill))) <= 0:
                    self._freed.clear()
                    await self._freed.wait()
                self._held += given
                self._held_by_backfills += given * is_backfill
                return given
        return 0

    def release(self, *, is_backfill: bool) -> None:
        self._held -= 1
        self._held_by_backfills -= is_backfill
        self._freed.set()

    @asynccontextmanager
    async def calling(self, *, is_backfill: bool) -> AsyncIterator[None]:
        """Raises `NoSlotError` rather than let a lease run down, and then nothing is claimed ahead for a while."""
        try:
            async with (
                asyncio.timeout(_START_WITHIN_SECS) as waiting,
                self._backfill_calls if is_backfill else nullcontext(),
                self._calls,
            ):
                waiting.reschedule(None)
                started = time.monotonic()
                yield
                self._note_call(time.monotonic() - started)
        except TimeoutError:
            if not waiting.expired():
                raise
            self._call_secs = math.inf
            raise NoSlotError from None

    def _note_call(self, seconds: float) -> None:
        usual = seconds if math.isinf(self._call_secs) else self._call_secs
        self._call_secs = max(usual + _SMOOTHING * (seconds - usual), 1e-6)
