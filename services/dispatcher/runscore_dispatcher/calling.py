"""One call to the evaluator, and the step that follows from it."""

import logging
import time

from opentelemetry.trace import Span, SpanKind, StatusCode

from runscore_dispatcher.reporting import Reporter
from runscore_domain import next_step
from runscore_domain.errors import StoreUnavailableError, TranscriptTooLargeError, UnknownSessionError
from runscore_runtime.backends import Backends
from runscore_runtime.evaluator_client.targets import HttpTarget, Target
from runscore_runtime.telemetry import metrics
from runscore_runtime.telemetry.tracing import span_under
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.jobs.steps import TakenStep
from runscore_store.records.sessions import transcripts
from runscore_store.tables.evaluators import EvaluatorRow

log = logging.getLogger(__name__)

_LEASE_RAN_OUT = next_step.Transient("the dispatcher stopped, or lost its database, during the call")


class Caller:
    def __init__(
        self, backends: Backends, evaluator: EvaluatorRow, target: Target, reporter: Reporter
    ) -> None:
        settings = backends.settings
        self._database = backends.database
        self._target = target
        self._reporter = reporter
        self._is_folded = evaluator.takes_folded_transcripts
        self._limits = next_step.RetryLimits(
            settings.evaluator_max_attempts,
            settings.evaluator_polling_interval_secs,
            settings.evaluator_max_poll_duration_secs,
            settings.wait_scale,
        )

    async def take_step(self, lease: Lease) -> TakenStep:
        name = "poll" if lease.remote_id else "dispatch"
        with span_under(lease.traceparent, name, SpanKind.CLIENT) as span:
            span.set_attribute("runscore.job_id", str(lease.job_id))
            span.set_attribute("runscore.attempt", lease.attempt_count)
            outcome: next_step.Outcome = _LEASE_RAN_OUT
            post_ms = None
            if not lease.is_abandoned:
                started = time.monotonic()
                outcome = await self._call(lease)
                took_secs = time.monotonic() - started
                self._reporter.note_call(outcome, started)
                metrics.evaluator_duration.record(took_secs, {"call": name})
                post_ms = None if lease.remote_id else round(1000 * took_secs)
            step = next_step.next_step(lease.progress, outcome, self._limits)
            _trace_and_log_step(span, lease, step)
        return TakenStep(lease, step, post_ms)

    async def _call(self, lease: Lease) -> next_step.Outcome:
        try:
            if lease.remote_id and isinstance(self._target, HttpTarget):
                return await self._target.poll(lease.remote_id)
            transcript = await transcripts.build_transcript(
                self._database, lease.head, lease.stored, folded=self._is_folded
            )
            return await self._target.evaluate(transcript, f"{lease.job_id}-{lease.head.event_count}")
        except StoreUnavailableError as error:
            return next_step.Transient(str(error))
        except (TranscriptTooLargeError, UnknownSessionError) as error:
            return next_step.failure(str(error))
        except Exception as error:
            log.exception("job %s: its call failed", lease.job_id)
            cause = f"Runscore failed during the call ({type(error).__name__}); its log has the cause"
            return next_step.Transient(cause)


def _trace_and_log_step(span: Span, lease: Lease, step: next_step.JobStep) -> None:
    """The cause of a failure stays in the database: it is the evaluator's text, and may quote the transcript."""
    if isinstance(step, next_step.Result):
        what = step.status.value
    elif isinstance(step, next_step.Retry):
        what = "retry"
        metrics.retries.add(1)
    else:
        what = "pending" if isinstance(step, next_step.Poll) else "failed probe"
    span.set_attribute("runscore.outcome", what)
    if what not in ("done", "pending"):
        span.set_status(StatusCode.ERROR)
        log.warning("job %s, attempt %d: %s", lease.job_id, lease.attempt_count, what)
