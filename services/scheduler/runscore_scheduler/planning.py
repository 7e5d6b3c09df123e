"""Makes jobs: at once for an announced end, and by a sweep for everything else."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager
from functools import partial

from faststream import AckPolicy
from faststream.nats import JStream, NatsRouter

from runscore_contracts.messages import Queue, SessionEnded
from runscore_domain.errors import UnavailableError
from runscore_domain.scheduling import Coverage, decide
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.streams import SCHEDULERS
from runscore_runtime.messaging.waiting_ends import WaitingEnds
from runscore_runtime.service import Subscription
from runscore_runtime.telemetry.tracing import current_traceparent, span_under
from runscore_runtime.waiting import pause
from runscore_store.records import planning
from runscore_store.records.jobs.queueing import NewJob
from runscore_store.records.planning import Candidate

log = logging.getLogger(__name__)

# A batch holds up the other organisations, and the rest of the process, for as long as it takes.
_BATCH = 100
_SWEEPING_SOME = "the sweep of some sessions"


def _decide_job(catch_up_secs: float, candidate: Candidate) -> tuple[NewJob | None, Coverage]:
    schedule = candidate.schedule._replace(catch_up_secs=catch_up_secs)
    trigger, coverage = decide(
        candidate.activity, candidate.coverage, schedule, candidate.has_job, candidate.now
    )
    if trigger is None:
        return None, coverage
    with span_under(candidate.traceparent, "schedule") as span:
        span.set_attributes({"runscore.session_id": candidate.session_id, "runscore.trigger": trigger.value})
        return NewJob(candidate.session_id, candidate.evaluator, trigger, current_traceparent()), coverage


async def _plan_and_publish(
    backends: Backends, org_id: int, session_ids: Collection[str], *, wait: bool
) -> set[str]:
    """Makes and publishes the sessions' jobs, and returns the ids of the sessions that it has looked at."""
    rule = partial(_decide_job, backends.settings.evaluator_catch_up_secs)
    jobs, looked_at = await planning.plan_jobs(backends.database, org_id, session_ids, rule, wait=wait)
    await backends.broker.publish(jobs)
    return looked_at


def subscribe_to_ends(backends: Backends) -> Subscription:
    """The handler only puts an end in line, so that an organisation's waiting ends share one transaction."""
    streams, router = backends.broker.streams, NatsRouter()
    waiting = WaitingEnds()

    # An end is acknowledged whatever becomes of it: the outbox still has the change, and the sweep is the retry.
    @router.subscriber(
        streams.pattern(Queue.ENDED),
        stream=JStream(streams.stream_name(Queue.ENDED), declare=False),
        queue=SCHEDULERS,
        config=streams.scheduler_consumer_config(),
        ack_policy=AckPolicy.ACK,
        no_reply=True,
        title=Queue.ENDED,
    )
    async def receive_end(end: SessionEnded) -> None:
        """A scheduler makes the jobs that a session's end calls for."""
        waiting.add(end.org_id, end.session_id)

    return Subscription(router, partial(_plan_waiting_ends, backends, waiting))


async def _plan_waiting_ends(backends: Backends, waiting: WaitingEnds) -> None:
    async def plan_when_unlocked(org_id: int, session_ids: set[str]) -> None:
        with _failure_left_to_the_sweep():
            while session_ids:
                await _plan_and_publish(backends, org_id, [session_ids.pop()], wait=True)
                # Whatever had locked that session has most likely released the others too.
                if session_ids:
                    session_ids -= await _plan_and_publish(backends, org_id, session_ids, wait=False)

    async with asyncio.TaskGroup() as group:
        while True:
            await pause(0)
            org_id, session_ids = await waiting.take_next_batch(_BATCH)
            with _failure_left_to_the_sweep():
                looked_at = await _plan_and_publish(backends, org_id, session_ids, wait=False)
                if locked := session_ids - looked_at:
                    group.create_task(plan_when_unlocked(org_id, locked))


@contextmanager
def _failure_left_to_the_sweep() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, UnavailableError) else type(error).__name__
        log.warning("some ends are left to the sweep: %s", cause)


@loop("the sweep for ended and idle sessions", is_essential=True)
async def sweep(backends: Backends) -> Rounds:
    while True:
        errors: list[Exception] = []
        await _sweep_in_turns(backends, errors)
        # Raising the error would make the loop back off, and so slow the sweep for every organisation.
        if errors:
            backends.faults.note(_SWEEPING_SOME, errors[0], is_essential=True)
        else:
            backends.faults.clear(_SWEEPING_SOME)
        yield backends.settings.evaluator_poll_idle_secs


async def _sweep_in_turns(backends: Backends, errors: list[Exception]) -> None:
    """Each organisation's outbox gets a page in turn. However long one is, the others are swept as often as ever."""
    # The pass over the idle sessions, which has a page for every evaluator at once, is under None.
    passes: dict[int | None, AsyncIterator[bool]] = {}
    look_again_at = 0.0
    while True:
        if time.monotonic() >= look_again_at:
            for org_id in await planning.load_org_ids_with_changes(backends.database):
                passes.setdefault(org_id, _sweep_outbox(backends, org_id, errors))
            passes.setdefault(None, _sweep_idle_sessions(backends, errors))
            look_again_at = time.monotonic() + backends.settings.evaluator_poll_idle_secs
        for owner, pages in list(passes.items()):
            if not await anext(pages, False):
                del passes[owner]
        if not passes:
            return


async def _sweep_outbox(backends: Backends, org_id: int, errors: list[Exception]) -> AsyncIterator[bool]:
    """Yields True after each full page."""
    after = ""
    while page := await planning.changed_session_ids(backends.database, org_id, after, _BATCH):
        await _sweep_page(backends, {org_id: page}, errors)
        if len(page) < _BATCH:
            return
        after = page[-1]
        yield True


async def _sweep_idle_sessions(backends: Backends, errors: list[Exception]) -> AsyncIterator[bool]:
    """Yields True after each page that more may follow."""
    catch_up_secs = backends.settings.evaluator_catch_up_secs
    while page := await planning.idle_session_ids(backends.database, catch_up_secs, _BATCH):
        # What is left of a short page is busy or faulty, and would be found again at once.
        if await _sweep_page(backends, page, errors) < _BATCH // 2:
            return
        yield True


async def _sweep_page(backends: Backends, page: dict[int, list[str]], errors: list[Exception]) -> int:
    """Returns how many sessions it looked at. A session that fails adds to `errors`, and holds up no other."""
    looked_at = 0

    async def look(org_id: int, session_ids: list[str]) -> None:
        nonlocal looked_at
        looked_at += len(await _plan_and_publish(backends, org_id, session_ids, wait=False))

    for org_id, session_ids in page.items():
        errors += [error for _, error in await together_or_singly(session_ids, partial(look, org_id))]
    return looked_at
