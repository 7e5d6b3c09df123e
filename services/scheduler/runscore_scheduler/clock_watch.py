"""Notices that the database's clock has been set back, and moves the stored timers back with it."""

import logging
import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from runscore_domain.errors import UnavailableError
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records import timers
from runscore_store.records.timers import SMALLEST_STEP, ClockStep

log = logging.getLogger(__name__)

_EVERY_SECS = 1
_MOST_BEHIND = timedelta(minutes=5)


class _Reading(NamedTuple):
    database_time: datetime
    monotonic_secs: float


def _measure_step(stored: datetime, own: _Reading | None, now: _Reading) -> ClockStep:
    """A scheduler that was running before the step knows how much time has really passed since its own reading."""
    elapsed = timedelta(seconds=now.monotonic_secs - own.monotonic_secs if own else 0)
    expected = max(stored, own.database_time + elapsed) if own else stored
    return ClockStep(expected - now.database_time, now.database_time, now.database_time - elapsed)


def _error_if_behind(database_time: datetime) -> UnavailableError | None:
    """Runs are dated by their senders, and a window of time ends at the database's present."""
    if datetime.now(UTC) - database_time <= _MOST_BEHIND:
        return None
    cause = "the database's clock is over 5 minutes behind a scheduler's"
    fix = "Set both clocks right. Until then, dashboards and alerts leave out the newest runs."
    return UnavailableError(cause, fix)


@loop("watching the database's clock")
async def follow_clock_steps(backends: Backends) -> Rounds:
    own: _Reading | None = None
    while True:
        async with backends.database.transaction(may_be_lost=True) as connection:
            if times := await timers.take_turn_to_read_clock(connection):
                now, stored = times
                reading = _Reading(now, time.monotonic())
                if stored and stored - now > SMALLEST_STEP:
                    step = _measure_step(stored, own, reading)
                    log.warning("the database's clock went back by %.0f s", step.size.total_seconds())
                    await timers.move_timers_back(backends.database, step)
                await timers.store_clock_reading(connection, now)
                own = reading
        if own:
            passed = timedelta(seconds=time.monotonic() - own.monotonic_secs)
            backends.faults.note_or_clear("keeping time", _error_if_behind(own.database_time + passed))
        yield backends.settings.scaled(_EVERY_SECS)
