"""Completes sessions' profiles in the background."""

import time

from runscore_ingest.events.parsing import parse_event
from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.sessions import profiling

_LOOK_EVERY_SWEEPS = 5


@loop("examining quiet sessions")
async def examine_quiet_sessions(backends: Backends) -> Rounds:
    while True:
        has_more = await profiling.examine_quiet_batch(backends.database)
        yield 0 if has_more else _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs


@loop("reading the facts of stored sessions")
async def profile_stored_sessions(backends: Backends) -> Rounds:
    """The loop rests for as long as it has worked, to leave room for live events."""
    while True:
        started = time.monotonic()
        had_any = await profiling.profile_session_batch(backends.database, parse_event)
        idle_secs = _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs
        yield time.monotonic() - started if had_any else idle_secs
