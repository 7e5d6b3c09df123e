"""What becomes of a job after an outcome: it ends, is retried, or is polled."""

import random
from dataclasses import dataclass

from runscore_contracts.states import EvaluationStatus
from runscore_runtime.evaluator_client.replies import Outcome, Pending, Transient, failure
from runscore_runtime.settings import Settings
from runscore_store.evaluations.recording import Result
from runscore_store.jobs.leases import Lease

_FIRST_RETRY_SECS = 2
_LONGEST_RETRY_SECS = 30 * 60
_JITTER = 0.2
_SHORTEST_POLL_SECS = 1
_LONGEST_POLL_SECS = 3600


@dataclass(frozen=True, slots=True)
class Retry:
    delay_secs: float
    failures_in_a_row: int
    cause: str


@dataclass(frozen=True, slots=True)
class Poll:
    delay_secs: float
    remote_id: str


def next_step(lease: Lease, outcome: Outcome, settings: Settings) -> Result | Retry | Poll:
    if isinstance(outcome, Result):
        return outcome
    failures = lease.failures_in_a_row + 1
    if isinstance(outcome, Transient) and failures >= settings.evaluator_max_attempts:
        return failure(outcome.cause)
    # A last poll that a dispatcher's death cut short is still owed.
    if lease.last_poll and not lease.expired:
        error = (
            f"the evaluator had no result after {settings.evaluator_max_poll_duration_secs:g} s of polling"
        )
        cause = "" if isinstance(outcome, Pending) else f"; the last poll failed: {outcome.cause}"
        return Result(EvaluationStatus.TIMEOUT, error + cause)
    if isinstance(outcome, Transient):
        return Retry(retry_delay(failures, outcome.retry_after_secs), failures, outcome.cause)
    choices = (
        outcome.next_poll_secs,
        lease.default_poll_interval_secs,
        settings.evaluator_polling_interval_secs,
    )
    return Poll(poll_interval(*choices), outcome.remote_id)


def retry_delay(failures_in_a_row: int, retry_after_secs: float) -> float:
    backoff: float = _FIRST_RETRY_SECS * 2 ** min(failures_in_a_row - 1, 20)
    jittered = backoff * random.uniform(1 - _JITTER, 1 + _JITTER)
    return min(max(jittered, retry_after_secs), _LONGEST_RETRY_SECS)


def poll_interval(*in_order_of_precedence: float | None) -> float:
    chosen = next(seconds for seconds in in_order_of_precedence if seconds is not None)
    return min(max(chosen, _SHORTEST_POLL_SECS), _LONGEST_POLL_SECS)
