"""Makes jobs: at once for an announced end, and by a sweep for everything else."""

import logging
from collections import defaultdict
from collections.abc import Collection
from functools import partial

from faststream import AckPolicy
from faststream.nats import JStream, NatsRouter

from runscore_contracts.messages import JobDue, Queue, SessionsEnded
from runscore_domain.errors import UnavailableError
from runscore_domain.scheduling import Coverage, decide
from runscore_runtime.backends import Backends
from runscore_runtime.batching import Batcher, together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.streams import SCHEDULERS
from runscore_runtime.telemetry.tracing import current_traceparent, span_under
from runscore_store.records import planning
from runscore_store.records.jobs.queueing import NewJob
from runscore_store.records.planning import Pair

log = logging.getLogger(__name__)

_MESSAGES_AT_ONCE = 32
_SWEEP_BATCH = 500

_SENT = {
    Queue.JOB: "To a dispatcher: post the transcript. Retries are redeliveries. The query service sends these too.",
    Queue.POLL: "To a dispatcher: poll. Later polls are redeliveries. A dispatcher sends a job's first one.",
    Queue.BACKFILL: "To a dispatcher: the calls and polls of a backfill's jobs.",
}


def _rule(catch_up_secs: float, pair: Pair) -> tuple[NewJob | None, Coverage]:
    schedule = pair.schedule._replace(catch_up_secs=catch_up_secs)
    trigger, coverage = decide(pair.activity, pair.coverage, schedule, pair.has_job, pair.now)
    if trigger is None:
        return None, coverage
    with span_under(pair.traceparent, "schedule") as span:
        span.set_attributes({"runscore.session_id": pair.session_id, "runscore.trigger": trigger.value})
        return NewJob(pair.session_id, pair.evaluator, trigger, current_traceparent()), coverage


async def _look_at(backends: Backends, org_id: int, session_ids: Collection[str], *, wait: bool) -> set[str]:
    """Returns those that it has looked at."""
    rule = partial(_rule, backends.settings.evaluator_catch_up_secs)
    planned = await planning.plan(backends.database, org_id, session_ids, rule, wait=wait)
    await backends.broker.publish_jobs(planned.jobs)
    return planned.looked_at


def router(backends: Backends) -> NatsRouter:
    streams, routes = backends.broker.streams, NatsRouter()

    async def look_at_all(messages: list[SessionsEnded]) -> list[set[str]]:
        """Gives for each message its sessions that were busy."""
        named: defaultdict[int, set[str]] = defaultdict(set)
        for message in messages:
            named[message.org_id].update(message.session_ids)
        done = {org_id: await _look_at(backends, org_id, ids, wait=False) for org_id, ids in named.items()}
        return [set(message.session_ids) - done[message.org_id] for message in messages]

    together = Batcher(look_at_all, _MESSAGES_AT_ONCE)

    # Acknowledged whatever happens: the outbox still has the change, and the sweep is the retry.
    @routes.subscriber(
        streams.pattern(Queue.ENDED),
        stream=JStream(streams.name(Queue.ENDED), declare=False),
        queue=SCHEDULERS,
        config=streams.of_schedulers(),
        max_workers=2 * _MESSAGES_AT_ONCE,
        ack_policy=AckPolicy.ACK,
        no_reply=True,
        title=Queue.ENDED,
    )
    async def look_at_ended(message: SessionsEnded) -> None:
        """From ingest: sessions have ends that may need jobs."""
        try:
            for busy in await together.submit(message):
                await _look_at(backends, message.org_id, [busy], wait=True)
        except Exception as error:
            cause = error if isinstance(error, UnavailableError) else type(error).__name__
            log.warning("%d end(s) are left to the sweep: %s", len(message.session_ids), cause)

    for queue, description in _SENT.items():
        routes.publisher(streams.pattern(queue), schema=JobDue, title=queue, description=description)
    return routes


@loop("the sweep for ended and idle sessions", is_essential=True)
async def sweep(backends: Backends) -> Rounds:
    database, settings = backends.database, backends.settings
    while True:
        errors: list[Exception] = []
        after = ("", 0)
        while page := await planning.changed(database, after, _SWEEP_BATCH):
            await _sweep_some(backends, page, errors)
            after = max((session_ids[-1], org_id) for org_id, session_ids in page.items())
        while page := await planning.idle(database, settings.evaluator_catch_up_secs, _SWEEP_BATCH):
            # What is left of a short page is busy or faulty, and would be found again at once.
            if await _sweep_some(backends, page, errors) < _SWEEP_BATCH // 2:
                break
        if errors:
            raise errors[0]
        yield settings.evaluator_poll_idle_secs


async def _sweep_some(backends: Backends, page: dict[int, list[str]], errors: list[Exception]) -> int:
    """Returns how many it has looked at. A session that fails adds to `errors`, and holds up no other."""
    looked_at = 0

    async def look(org_id: int, session_ids: list[str]) -> None:
        nonlocal looked_at
        looked_at += len(await _look_at(backends, org_id, session_ids, wait=False))

    for org_id, session_ids in page.items():
        errors += [error for _, error in await together_or_singly(session_ids, partial(look, org_id))]
    return looked_at
