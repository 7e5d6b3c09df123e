"""Keeps the tallies behind the aggregates up to date."""

import time

from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.waiting import pause
from runscore_store.records import tallies

_SWEEPS_BETWEEN_ROUNDS = 5
_REST_PER_SECOND_OF_WORK = 4


@loop("rebuilding tallies")
async def rebuild_tallies(backends: Backends) -> Rounds:
    """Today is stale again at once under load, so this rests in proportion and takes a fifth of a core at most."""

    async def rebuild_each(days: list[tallies.StaleDay]) -> None:
        for day in days:
            started = time.monotonic()
            await tallies.rebuild_day_tallies(backends.database, day)
            await pause(_REST_PER_SECOND_OF_WORK * (time.monotonic() - started))

    while True:
        for _, error in await together_or_singly(
            await tallies.load_stale_days(backends.database), rebuild_each
        ):
            raise error
        yield _SWEEPS_BETWEEN_ROUNDS * backends.settings.evaluator_poll_idle_secs
