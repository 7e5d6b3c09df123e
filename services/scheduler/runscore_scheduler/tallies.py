"""Keeps the tallies behind the aggregates up to date."""

import time
from contextlib import suppress

from runscore_runtime.backends import Backends
from runscore_runtime.waiting import pause
from runscore_store.analysis import tallies
from runscore_store.database import StoreUnavailableError

_SWEEPS_BETWEEN_ROUNDS = 5
_REST_PER_SECOND_OF_WORK = 4


async def rebuild_tallies(backends: Backends) -> None:
    """Today is stale again at once under load, so this rests in proportion and takes a fifth of a core at most."""
    while True:
        await pause(_SWEEPS_BETWEEN_ROUNDS * backends.settings.evaluator_poll_idle_secs)
        with suppress(StoreUnavailableError):
            for time_field, day in await tallies.stale_days(backends.database):
                started = time.monotonic()
                await tallies.rebuild(backends.database, time_field, day)
                await pause(_REST_PER_SECOND_OF_WORK * (time.monotonic() - started))
