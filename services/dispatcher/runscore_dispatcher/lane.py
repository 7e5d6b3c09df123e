"""One step of a job: claim it, call the evaluator, and write down what happened."""

import asyncio
import logging
import time
from contextlib import suppress

from opentelemetry.trace import Span, SpanKind, StatusCode

from runscore_contracts.messages import JobDue, Queue
from runscore_contracts.states import JobStatus
from runscore_domain.next_step import Poll, Retry, next_step
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.client import EvaluatorClient, NoReplyError
from runscore_runtime.evaluator_client.replies import Outcome, Transient, classify, failure
from runscore_runtime.messaging.consuming import Consumer
from runscore_runtime.telemetry import metrics
from runscore_runtime.telemetry.tracing import span_under
from runscore_store.database import StoreUnavailableError
from runscore_store.evaluations import recording
from runscore_store.evaluations.recording import Result
from runscore_store.jobs import leases
from runscore_store.jobs.leases import Lease, NotYet
from runscore_store.sessions import transcripts

log = logging.getLogger(__name__)

_LEASE_MARGIN_SECS = 10
_KEEP_RESULT_SECS = 300
_LEASE_RAN_OUT = Transient("the dispatcher stopped, or lost its database, during the call")


async def consume_jobs(backends: Backends) -> None:
    settings = backends.settings
    if not settings.evaluator_endpoint:
        return
    async with EvaluatorClient.from_settings(settings) as evaluator:
        slots = settings.evaluator_workers * settings.evaluator_claim_batch
        consumer = Consumer(backends.broker, JobDue, Dispatcher(backends, evaluator).handle, slots)
        await consumer.run(Queue.JOB, Queue.POLL, Queue.BACKFILL)


def _observe(span: Span, lease: Lease, step: Result | Retry | Poll) -> None:
    """The cause of a failure stays in the database: it is the evaluator's text, and may quote the transcript."""
    what = (
        step.status.value if isinstance(step, Result) else "retry" if isinstance(step, Retry) else "pending"
    )
    span.set_attribute("runscore.outcome", what)
    if isinstance(step, Retry):
        metrics.retries.add(1)
    if what not in ("done", "pending"):
        span.set_status(StatusCode.ERROR)
        log.warning("job %s, attempt %d: %s", lease.job_id, lease.attempt_count, what)


class Dispatcher:
    def __init__(self, backends: Backends, evaluator: EvaluatorClient) -> None:
        self._settings = backends.settings
        self._database = backends.database
        self._broker = backends.broker
        self._evaluator = evaluator

    async def handle(self, due: JobDue) -> float | None:
        """Returns the seconds until this message is wanted again, or None if it never is."""
        lease = await leases.claim(
            self._database, due, self._settings.request_timeout_secs + _LEASE_MARGIN_SECS
        )
        if lease is None:
            return None
        if isinstance(lease, NotYet):
            return lease.wait_secs
        name = "poll" if lease.remote_id else "dispatch"
        with span_under(lease.traceparent, name, SpanKind.CLIENT) as span:
            span.set_attributes(
                {"runscore.job_id": str(lease.job_id), "runscore.attempt": lease.attempt_count}
            )
            outcome: Outcome = _LEASE_RAN_OUT
            if not lease.expired:
                started = time.perf_counter()
                outcome = await self._call(lease)
                metrics.evaluator_duration.record(time.perf_counter() - started, {"call": name})
            step = next_step(lease, outcome, self._settings)
            _observe(span, lease, step)
            wait_secs = await self._write_patiently(lease, step)
        if wait_secs is not None and isinstance(step, Poll) and due.step is JobStatus.PENDING:
            await self._broker.publish([due.model_copy(update={"step": JobStatus.POLLING})])
            return None
        return wait_secs

    async def _call(self, lease: Lease) -> Outcome:
        try:
            if lease.remote_id:
                reply = await self._evaluator.get(f"/evaluate/{lease.remote_id}")
            else:
                transcript = await transcripts.build(self._database, lease.head)
                reply = await self._evaluator.evaluate(transcript, f"{lease.job_id}-{lease.head.event_count}")
        except (NoReplyError, StoreUnavailableError) as error:
            return Transient(str(error))
        except transcripts.TranscriptTooLargeError as error:
            return failure(str(error))
        except asyncio.CancelledError:
            # An orderly stop is not the evaluator's failure: another dispatcher takes over at once.
            with suppress(StoreUnavailableError):
                await self._write(
                    lease, Retry(0, lease.failures_in_a_row, "the dispatcher was stopped during the call")
                )
            raise
        return classify(reply, lease.remote_id)

    async def _write_patiently(self, lease: Lease, step: Result | Retry | Poll) -> float | None:
        """An answer may have been paid for, so it outlasts a restart of Postgres."""
        give_up_at = time.monotonic() + _KEEP_RESULT_SECS
        while time.monotonic() < give_up_at:
            with suppress(StoreUnavailableError):
                return await self._write(lease, step)
            await asyncio.sleep(0.5)
        return await self._write(lease, step)

    async def _write(self, lease: Lease, step: Result | Retry | Poll) -> float | None:
        match step:
            case Retry(delay_secs, failures_in_a_row, cause):
                return await leases.retry_after(self._database, lease, delay_secs, failures_in_a_row, cause)
            case Poll(delay_secs, remote_id):
                longest = self._settings.evaluator_max_poll_duration_secs
                return await leases.poll_after(self._database, lease, delay_secs, remote_id, longest)
            case Result():
                if await recording.record(self._database, lease, step):
                    metrics.evaluations.add(1, {"status": step.status.value})
                else:
                    log.warning(
                        "job %s: its lease had passed on or its session is gone, so this result was not recorded",
                        lease.job_id,
                    )
                return None
