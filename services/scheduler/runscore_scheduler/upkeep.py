"""Deletes what is past an organisation's retention, and what a deleted organisation has left."""

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.orgs import upkeep

_LOOK_EVERY_SWEEPS = 5


@loop("applying retention")
async def delete_expired(backends: Backends) -> Rounds:
    while True:
        has_more = await upkeep.prune_batch_past_retention(backends.database)
        has_more |= await upkeep.purge_batch_from_deleted_orgs(
            backends.database, backends.keyring.admins_email
        )
        yield 0.05 if has_more else _LOOK_EVERY_SWEEPS * backends.settings.evaluator_poll_idle_secs
