"""One evaluator's jobs: fetch what can start, claim it in one statement, call, record, and acknowledge."""

import asyncio
from functools import partial

from runscore_contracts.messages import JOB_QUEUES, Queue
from runscore_contracts.states import JobStatus
from runscore_dispatcher.calling import Caller
from runscore_dispatcher.recorder import Recorder
from runscore_dispatcher.reporting import Reporter
from runscore_dispatcher.slots import NoSlotError, Slots
from runscore_domain.next_step import HandBack, Poll, Retry
from runscore_runtime.backends import Backends
from runscore_runtime.batching import together_or_singly
from runscore_runtime.evaluator_client.targets import Target
from runscore_runtime.lanes import name_lane_work
from runscore_runtime.loops import Rounds, loop
from runscore_runtime.messaging.pulling import Delivery
from runscore_runtime.waiting import until_set
from runscore_store.records.jobs.claiming import Claimant, NotYet
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.jobs.steps import TakenStep
from runscore_store.tables.evaluators import EvaluatorRow

_LEASE_MARGIN_SECS = 5
_MOST_FETCHED = 128
_PAUSE_AFTER_FAULT_SECS = 1
_FINISH_WITHIN_SECS = 5
_HAND_BACK_WITHIN_SECS = 3


class LaneWorker:
    def __init__(self, backends: Backends, evaluator: EvaluatorRow, target: Target) -> None:
        settings, lane = backends.settings, evaluator.lane
        self._backends = backends
        self._lane = lane
        lease_secs = target.timeout_secs + _LEASE_MARGIN_SECS
        self._claimant = Claimant(backends.database, lane, evaluator.revision, lease_secs)
        self._reporter = Reporter(evaluator)
        self._call_ended = asyncio.Event()
        calls = settings.evaluator_workers * settings.evaluator_claim_batch
        # A crash costs every claimed job an attempt, which must not be its only one.
        self._slots = Slots(calls, may_claim_ahead=settings.evaluator_max_attempts > 1)
        self._caller = Caller(backends, evaluator, target, self._reporter)
        self._recorder = Recorder(backends, lane)
        self._jobs: set[asyncio.Task[None]] = set()
        self._is_stopping = False

    async def run(self) -> None:
        """Runs until cancelled, and then gives the jobs in hand a little time to finish."""
        try:
            async with asyncio.TaskGroup() as group:
                report = loop(name_lane_work(self._lane, "reporting on"))(self._reporter.keep_reporting)
                group.create_task(report(self._backends))
                for queue in JOB_QUEUES:
                    work = name_lane_work(self._lane, f"claiming from the {queue} queue of")
                    pull = loop(work, is_essential=True)(partial(self._pull, queue))
                    group.create_task(pull(self._backends))
        finally:
            self._is_stopping = True
            # The first cancellation ends a call and hands its job back; the second ends a wait for Postgres.
            for seconds in (self._backends.settings.scaled(_FINISH_WITHIN_SECS), _HAND_BACK_WITHIN_SECS):
                if self._jobs:
                    for job in (await asyncio.wait(self._jobs, timeout=seconds))[1]:
                        job.cancel()
            await asyncio.gather(*self._jobs, return_exceptions=True)
            await self._recorder.close()

    async def _pull(self, queue: Queue, backends: Backends) -> Rounds:
        is_backfill = queue is Queue.BACKFILL
        most = _MOST_FETCHED
        async with backends.broker.pulling(self._lane, queue) as fetch:
            while True:
                room = await self._slots.wait_for_room(is_backfill=is_backfill)
                if deliveries := await fetch(min(room, most)):
                    held = await self._slots.hold(len(deliveries), is_backfill=is_backfill)
                    for surplus in deliveries[held:]:
                        # Another dispatcher may have room.
                        await surplus.redeliver_in(0)
                    claimed, rest_secs = await self._claim_all(deliveries[:held])
                    # Under a limit, fetching more than it allows would only send messages round.
                    most = claimed + 1 if rest_secs else min(2 * most, _MOST_FETCHED)
                    if rest_secs:
                        self._call_ended.clear()
                        await until_set(self._call_ended, at_most_secs=backends.settings.scaled(rest_secs))
                yield 0

    async def _claim_all(self, held: list[Delivery]) -> tuple[int, float]:
        """Returns how many jobs it has claimed, and how long to rest if a limit has turned some away."""
        unclaimed = {id(delivery): delivery for delivery in held}
        claimed, rest_secs = 0, 0.0

        async def claim(deliveries: list[Delivery]) -> None:
            nonlocal claimed, rest_secs
            claims = await self._claimant.claim([delivery.due for delivery in deliveries])
            claimed += sum(isinstance(one, Lease) for one in claims.found.values())
            rest_secs = claims.rest_secs
            for delivery in deliveries:
                del unclaimed[id(delivery)]
                # Of two messages for one job, the second finds nothing here.
                found = claims.found.pop(delivery.due.job_and_step, None)
                job = asyncio.create_task(self._process_and_ack(delivery, found))
                self._jobs.add(job)
                job.add_done_callback(self._jobs.discard)

        try:
            for _, error in await together_or_singly(held, claim) if held else ():
                raise error
        finally:
            for delivery in unclaimed.values():
                self._slots.release(is_backfill=delivery.due.backfill)
                await delivery.redeliver_in(self._backends.settings.scaled(_PAUSE_AFTER_FAULT_SECS))
        return claimed, rest_secs

    async def _process_and_ack(self, delivery: Delivery, claimed: Lease | NotYet | None) -> None:
        wait_secs: float | None = 0
        try:
            if isinstance(claimed, Lease):
                wait_secs = await self._call_and_record(delivery, claimed)
                self._call_ended.set()
            else:
                wait_secs = claimed.wait_secs if claimed else None
        finally:
            self._slots.release(is_backfill=delivery.due.backfill)
            await (delivery.acknowledge() if wait_secs is None else delivery.redeliver_in(wait_secs))

    async def _call_and_record(self, delivery: Delivery, lease: Lease) -> float | None:
        """Returns the seconds until this message is wanted again, or None if it never is."""
        due = delivery.due
        taken = await self._take_step(lease, is_backfill=due.backfill)
        wait_secs = await self._recorder.record(taken)
        if wait_secs is not None and isinstance(taken.step, Poll) and due.step is JobStatus.PENDING:
            await self._backends.broker.publish([due.model_copy(update={"step": JobStatus.POLLING})])
            return None
        return wait_secs

    async def _take_step(self, lease: Lease, *, is_backfill: bool) -> TakenStep:
        if lease.is_abandoned:
            return await self._caller.take_step(lease)
        try:
            async with self._slots.calling(is_backfill=is_backfill):
                if not self._is_stopping:
                    return await self._caller.take_step(lease)
        except NoSlotError:
            pass
        except asyncio.CancelledError:
            # An orderly stop is not the evaluator's failure: another dispatcher takes over at once.
            if task := asyncio.current_task():
                task.uncancel()
            stopped = Retry(0, lease.progress.failures_in_a_row, "the dispatcher was stopped during the call")
            return TakenStep(lease, stopped)
        return TakenStep(lease, HandBack())
