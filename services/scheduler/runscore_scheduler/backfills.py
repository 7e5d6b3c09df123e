"""Feeds the running backfills."""

from contextlib import suppress

from runscore_runtime.backends import Backends
from runscore_runtime.waiting import pause
from runscore_store.backfills import writes as backfills
from runscore_store.database import StoreUnavailableError

_WINDOW = 64
_BUSY_PAUSE_SECS = 0.1


async def feed_backfills(backends: Backends) -> None:
    while backends.settings.evaluator_endpoint:
        jobs = None
        with suppress(StoreUnavailableError):
            jobs = await backfills.feed(backends.database, _WINDOW)
            await backends.broker.publish(jobs or [])
        await pause(backends.settings.evaluator_poll_idle_secs if jobs is None else _BUSY_PAUSE_SECS)
