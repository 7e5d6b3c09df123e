"""Feeds the running backfills."""

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.backfills import feeding

_WINDOW = 64
_BUSY_PAUSE_SECS = 0.1


@loop("feeding backfills")
async def feed_backfills(backends: Backends) -> Rounds:
    while True:
        jobs = await feeding.queue_backfill_jobs(backends.database, _WINDOW)
        await backends.broker.publish(jobs or [])
        yield backends.settings.evaluator_poll_idle_secs if jobs is None else _BUSY_PAUSE_SECS
