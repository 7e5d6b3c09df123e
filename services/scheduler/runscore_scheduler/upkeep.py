"""Looks after the database: its tallies, its statistics and its retention."""

import time
from functools import partial

from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.turns import run_batch_for_each_org
from runscore_runtime.waiting import pause
from runscore_store.database import planner
from runscore_store.records import tallies
from runscore_store.records.facets import forgetting
from runscore_store.records.orgs import upkeep
from runscore_store.records.sessions import deleting

_SWEEPS_BETWEEN_ROUNDS = 5
_REST_PER_SECOND_OF_TALLYING = 4
# With this much rest, gathering one table's statistics takes a hundredth of a core at most.
_REST_PER_SECOND_OF_GATHERING = 100


@loop("rebuilding tallies")
async def rebuild_tallies(backends: Backends) -> Rounds:
    """Today is stale again at once under load, so this rests in proportion and takes a fifth of a core at most."""

    async def rebuild_each(days: list[tallies.StaleDay]) -> None:
        for day in days:
            started = time.monotonic()
            await tallies.rebuild_day_tallies(backends.database, day)
            await pause(_REST_PER_SECOND_OF_TALLYING * (time.monotonic() - started))

    while True:
        stale_days = await tallies.load_stale_days(backends.database)
        for _, error in await together_or_singly(stale_days, rebuild_each):
            raise error
        yield _SWEEPS_BETWEEN_ROUNDS * backends.settings.evaluator_poll_idle_secs


@loop("gathering statistics")
async def gather_statistics(backends: Backends) -> Rounds:
    """Has Postgres look at its tables again after they have changed, so that it plans reads for their real size."""
    rests_until: dict[str, float] = {}
    while True:
        for table in await planner.stale_tables(backends.database):
            if (started := time.monotonic()) >= rests_until.get(table, 0):
                await planner.gather_statistics(backends.database, table)
                rests_until[table] = started + _REST_PER_SECOND_OF_GATHERING * (time.monotonic() - started)
        yield backends.settings.evaluator_poll_idle_secs


@loop("applying retention")
async def delete_expired(backends: Backends) -> Rounds:
    """Deletes what is past retention, what a deleted organisation has left, and the names that are no longer used."""
    database, in_turns = backends.database, partial(run_batch_for_each_org, backends.faults)
    prune = partial(upkeep.prune_batch_past_retention, database)
    purge = partial(upkeep.purge_batch_from_deleted_org, database, backends.keyring.admins_email)
    sweep = partial(forgetting.sweep_name_batch, database)
    while True:
        expiring = await upkeep.load_orgs_due_for_pruning(database)
        has_more = await in_turns("pruning by retention", expiring, prune)
        deleted = await upkeep.load_deleted_orgs(database)
        has_more |= await in_turns("emptying a deleted organisation", deleted, purge, tells_all_orgs=True)
        doubting = await forgetting.load_orgs_with_names_in_doubt(database)
        has_more |= await in_turns("forgetting unused names", doubting, sweep)
        await deleting.drop_old_deletion_marks(database)
        yield 0.05 if has_more else _SWEEPS_BETWEEN_ROUNDS * backends.settings.evaluator_poll_idle_secs
