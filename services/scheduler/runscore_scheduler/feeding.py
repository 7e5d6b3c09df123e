"""Feeds the queues with the jobs that no session's end calls for: backfills, recoveries and lost messages."""

import time

from runscore_runtime.backends import Backends
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.streams import ConsumerState
from runscore_store.database import clock
from runscore_store.records.backfills.feeding import queue_backfill_jobs
from runscore_store.records.evaluators import recoveries
from runscore_store.records.jobs import queueing

_WINDOW = 64
_BACKFILL_PAUSE_SECS = 0.1
_RECOVERY_PAUSE_SECS = 0.2
_REMINDERS_AT_ONCE = 500


@loop("feeding backfills")
async def feed_backfills(backends: Backends) -> Rounds:
    while True:
        jobs = await queue_backfill_jobs(backends.database, _WINDOW)
        await backends.broker.publish(jobs or [])
        yield backends.settings.evaluator_poll_idle_secs if jobs is None else _BACKFILL_PAUSE_SECS


@loop("recovering failed evaluations")
async def feed_recoveries(backends: Backends) -> Rounds:
    """Queues again what failed through an evaluator's trouble."""
    database, settings = backends.database, backends.settings
    while True:
        await recoveries.drop_outdated_failures(database, settings.evaluator_recover_secs)
        until = time.monotonic() + settings.evaluator_poll_idle_secs
        while time.monotonic() < until:
            is_busy = False
            if settings.evaluator_recover_secs:
                jobs, is_busy = await recoveries.queue_recovery_jobs(database, _WINDOW, settings.wait_scale)
                await backends.broker.publish(jobs)
            yield _RECOVERY_PAUSE_SECS if is_busy else settings.evaluator_poll_idle_secs


@loop("recovering lost messages", is_essential=True)
async def recover_lost_messages(backends: Backends) -> Rounds:
    """Makes the streams again when the broker has lost them, and publishes the jobs whose messages are lost.

    A job that is overdue in a busy queue is only waiting its turn. Reminding those would bury new work.
    """
    database, broker = backends.database, backends.broker
    while True:
        await broker.check(wait_secs=2)
        consumers = await backends.declare_streams()
        now = await clock.database_now(database)
        for (lane, queue), state in consumers.items():
            while state is not ConsumerState.BUSY:
                jobs = await queueing.take_overdue(database, lane, queue, now, _REMINDERS_AT_ONCE)
                await broker.publish(jobs)
                if len(jobs) < _REMINDERS_AT_ONCE:
                    break
        yield backends.settings.evaluator_poll_idle_secs
