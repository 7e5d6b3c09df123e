"""Makes jobs: at once for an announced end, and by a sweep for everything else."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from runscore_contracts.messages import JobDue, Queue, SessionEnded
from runscore_domain.scheduling import Rules
from runscore_runtime.backends import Backends
from runscore_runtime.messaging.broker import BrokerUnavailableError
from runscore_runtime.messaging.consuming import Consumer
from runscore_runtime.telemetry.tracing import current_traceparent, span_under
from runscore_runtime.waiting import pause
from runscore_store.database import StoreUnavailableError
from runscore_store.evaluators import writes as evaluator_status
from runscore_store.jobs import queueing
from runscore_store.jobs.queueing import Candidate, NewJob

log = logging.getLogger(__name__)

_SLOTS = 4
_BATCH = 500


def _job_for(rules: Rules, session: Candidate) -> NewJob | None:
    trigger = rules.trigger_for(session)
    if trigger is None:
        return None
    with span_under(session.traceparent, "schedule") as span:
        span.set_attributes({"runscore.session_id": session.session_id, "runscore.trigger": trigger.value})
        return NewJob(session.session_id, trigger, current_traceparent())


async def consume_ends(backends: Backends) -> None:
    async def look_at(ended: SessionEnded) -> None:
        if backends.settings.evaluator_endpoint:
            jobs = await queueing.queue_if_due(
                backends.database, ended.session_id, partial(_job_for, Rules())
            )
            await backends.broker.publish(jobs)

    await Consumer(backends.broker, SessionEnded, look_at, _SLOTS).run(Queue.ENDED)


async def sweep_forever(backends: Backends) -> None:
    last_fault = None
    while True:
        try:
            await sweep(backends)
        except (StoreUnavailableError, BrokerUnavailableError) as error:
            if str(error) != last_fault:
                log.warning("the sweep is waiting: %s", error)
            last_fault = str(error)
        else:
            last_fault = None
        interval = backends.settings.evaluator_poll_idle_secs
        await pause(min(interval, 1) if last_fault else interval)


async def sweep(backends: Backends) -> None:
    """Does nothing while the broker is away: the pauses between reminders would grow for no gain."""
    database = backends.database
    await backends.broker.check(wait_secs=2)
    await backends.declare_streams()
    if not backends.settings.evaluator_endpoint:
        return
    advertised = await evaluator_status.read(database)
    rules = Rules(backends.settings.evaluator_catch_up_secs, advertised.inactivity_timeout_secs)
    idle_secs: dict[str, float] = {queueing.ENDS_WAITING: 0}
    if rules.catch_up_secs:
        idle_secs[queueing.INCOMPLETE] = rules.catch_up_secs
    if rules.inactivity_timeout_secs:
        idle_secs[queueing.WATCHED] = rules.inactivity_timeout_secs
    for kind, seconds in idle_secs.items():
        take = partial(queueing.queue_idle, database, kind, seconds, _BATCH, partial(_job_for, rules))
        await _publish_all(backends, take)
    await _publish_all(backends, partial(queueing.take_overdue, database, _BATCH))


async def _publish_all(backends: Backends, take: Callable[[], Awaitable[list[JobDue]]]) -> None:
    while True:
        jobs = await take()
        await backends.broker.publish(jobs)
        if len(jobs) < _BATCH:
            return
