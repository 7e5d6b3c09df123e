"""Has Postgres look at its tables again after they have changed, so that it plans reads for their real size."""

import time

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.database import planner

# With this much rest, gathering one table's statistics takes a hundredth of a core at most.
_REST_PER_SECOND_OF_WORK = 100


@loop("gathering statistics")
async def gather_statistics(backends: Backends) -> Rounds:
    rests_until: dict[str, float] = {}
    while True:
        for table in await planner.stale_tables(backends.database):
            if (started := time.monotonic()) >= rests_until.get(table, 0):
                await planner.gather_statistics(backends.database, table)
                rests_until[table] = started + _REST_PER_SECOND_OF_WORK * (time.monotonic() - started)
        yield backends.settings.evaluator_poll_idle_secs
