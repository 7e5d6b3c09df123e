"""Queues again what failed through an evaluator's trouble."""

import time

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_store.records.evaluators import recoveries

_WINDOW = 64
_BUSY_PAUSE_SECS = 0.2


@loop("recovering failed evaluations")
async def feed_recoveries(backends: Backends) -> Rounds:
    database, settings = backends.database, backends.settings
    while True:
        await recoveries.drop_outdated_failures(database, settings.evaluator_recover_secs)
        until = time.monotonic() + settings.evaluator_poll_idle_secs
        while time.monotonic() < until:
            jobs, is_busy = (
                await recoveries.queue_recovery_jobs(database, _WINDOW, settings.wait_scale)
                if settings.evaluator_recover_secs
                else ([], False)
            )
            await backends.broker.publish(jobs)
            yield _BUSY_PAUSE_SECS if is_busy else settings.evaluator_poll_idle_secs
