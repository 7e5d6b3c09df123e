"""How many calls an evaluator may be sent now, by all dispatchers together."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

SLOWED_FOR_SECS = 120
"""After a 429 the rate doubles every ten seconds, and after this long it has no bound."""

_DOUBLING_SECS = 10
_SLOWING = 0.7
_LOWEST_RATE = 1 / 30
_LONGEST_HOLD_SECS = 10
# A call starts a moment after it is claimed, and not always the same moment.
_MINUTE_SECS = 61
_LOOK_AGAIN_SECS = 1
_WAIT_FOR_A_SLOT_SECS = 0.2


class CallBudget(NamedTuple):
    paused: bool
    max_concurrency: int | None
    max_per_minute: int | None
    next_call_at: datetime | None
    """When all the calls so far would have been made, had they been evenly spaced."""
    slowed_at: datetime | None
    slowed_rate: float | None

    def rate_at(self, now: datetime) -> float:
        """Returns the calls a second that the evaluator may be sent after its latest 429."""
        since = (now - self.slowed_at).total_seconds() if self.slowed_at else math.inf
        if since >= SLOWED_FOR_SECS or not self.slowed_rate:
            return math.inf
        return self.slowed_rate * math.pow(2, max(since, 0) / _DOUBLING_SECS)

    def _interval_and_burst(self, now: datetime) -> tuple[float, int]:
        """Returns the seconds between calls, and how many calls may go at once. No minute then exceeds the limit."""
        seconds = 1 / self.rate_at(now)
        at_once = 1 + int(0.1 / seconds) if seconds else 1_000_000
        if self.max_per_minute:
            at_once = min(at_once, 1 + self.max_per_minute // 120)
            seconds = max(seconds, _MINUTE_SECS / (self.max_per_minute - self.max_per_minute // 120))
        return seconds, at_once

    def _ahead_secs(self, now: datetime) -> float:
        return max((self.next_call_at - now).total_seconds(), 0) if self.next_call_at else 0

    def room(self, wanted: int, calls_open: int, now: datetime) -> int:
        seconds, at_once = self._interval_and_burst(now)
        by_rate = math.floor(at_once - self._ahead_secs(now) / seconds) if seconds else wanted
        by_concurrency = self.max_concurrency - calls_open if self.max_concurrency else wanted
        return 0 if self.paused else max(min(wanted, by_rate, by_concurrency), 0)

    def after(self, calls: int, now: datetime) -> "CallBudget":
        seconds, _ = self._interval_and_burst(now)
        return self._replace(next_call_at=now + timedelta(seconds=self._ahead_secs(now) + calls * seconds))

    def rest_secs(self, now: datetime) -> float:
        """Returns the seconds until another call may be allowed."""
        seconds, at_once = self._interval_and_burst(now)
        by_rate = self._ahead_secs(now) - (at_once - 1) * seconds if seconds else 0
        if self.paused:
            return _LOOK_AGAIN_SECS
        return min(by_rate, _LOOK_AGAIN_SECS) if by_rate > 0 else _WAIT_FOR_A_SLOT_SECS

    def slowed(
        self, now: datetime, *, sent_at: datetime, good_rate: float, retry_after_secs: float
    ) -> "CallBudget":
        """Returns the budget after a 429. A call sent before the last slowing took hold slows it no further."""
        # One session that is always refused must not hold up the rest for as long as it is told to wait.
        hold = now + timedelta(seconds=min(retry_after_secs, _LONGEST_HOLD_SECS))
        held = self._replace(next_call_at=max(hold, self.next_call_at or hold))
        if self.slowed_at and sent_at < self.slowed_at + timedelta(seconds=0.5):
            return held
        rate = self.rate_at(now)
        rate = max(good_rate, 1) if math.isinf(rate) else min(rate, max(2 * good_rate, 1))
        return held._replace(slowed_at=now, slowed_rate=max(_SLOWING * rate, _LOWEST_RATE))
