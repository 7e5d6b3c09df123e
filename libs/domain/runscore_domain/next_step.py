"""What becomes of a job after a call: it ends, is retried, or is polled."""

import random
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from runscore_contracts.evaluations import Usage
from runscore_contracts.states import EvaluationStatus, Trouble

_FIRST_RETRY_SECS = 2
_LONGEST_RETRY_SECS = 30 * 60
_JITTER = 0.2
_SHORTEST_POLL_SECS = 1
_LONGEST_POLL_SECS = 3600


class Recovery(Enum):
    """Whether a failure is tried again by itself."""

    NEVER = auto()
    ALWAYS = auto()
    AFTER_AN_OUTAGE = auto()
    """If no call went well between its last two attempts. Otherwise the session is what the evaluator fails on."""


@dataclass(frozen=True, slots=True)
class Result:
    status: EvaluationStatus
    error: str | None = None
    scores: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None
    summary: str | None = None
    evaluator_version: str | None = None
    usage: Usage | None = None
    trouble: Trouble | None = None
    """The trouble is None for a success, and for a failure that is not the evaluator's."""
    recovery: Recovery = Recovery.NEVER


@dataclass(frozen=True, slots=True)
class Pending:
    remote_id: str
    """The evaluator's `job_id`, URL-encoded."""
    next_poll_secs: float | None


@dataclass(frozen=True, slots=True)
class Transient:
    cause: str
    retry_after_secs: float = 0
    trouble: Trouble | None = None
    evaluator_version: str | None = None


Outcome = Result | Pending | Transient
"""What came of one call to an evaluator."""


@dataclass(frozen=True, slots=True)
class Retry:
    delay_secs: float
    failures_in_a_row: int
    cause: str


@dataclass(frozen=True, slots=True)
class Poll:
    delay_secs: float
    remote_id: str
    give_up_after_secs: float
    """These seconds count from the job's first `pending`."""


@dataclass(frozen=True, slots=True)
class HandBack:
    """The job was claimed and its call never started, so it goes back as it was."""


@dataclass(frozen=True, slots=True)
class Withdraw:
    """The job was a probe that failed, which records nothing."""


JobStep = Result | Retry | Poll | HandBack | Withdraw


class JobProgress(NamedTuple):
    """How far a job had come when it was claimed."""

    failures_in_a_row: int
    is_last_poll: bool
    default_poll_interval_secs: float | None
    is_probe: bool = False


class RetryLimits(NamedTuple):
    max_attempts: int
    polling_interval_secs: float
    max_poll_duration_secs: float
    wait_scale: float = 1
    """Multiplies the back-off and the shortest poll interval, but not a wait that the evaluator asks for."""


def failure(
    error: str, trouble: Trouble | None = None, version: str | None = None, usage: Usage | None = None
) -> Result:
    result = Result(EvaluationStatus.ERROR, error, evaluator_version=version, usage=usage, trouble=trouble)
    is_final = trouble in (None, Trouble.FAILING, Trouble.DOWN)
    return result if is_final else replace(result, recovery=Recovery.ALWAYS)


def next_step(job: JobProgress, outcome: Outcome, limits: RetryLimits) -> Result | Retry | Poll | Withdraw:
    if job.is_probe and (isinstance(outcome, Transient) or (isinstance(outcome, Result) and outcome.error)):
        return Withdraw()
    if isinstance(outcome, Result):
        return outcome
    failures = job.failures_in_a_row + 1
    if isinstance(outcome, Transient) and failures >= limits.max_attempts:
        result = failure(outcome.cause, outcome.trouble, outcome.evaluator_version)
        is_always_recovered = result.recovery is Recovery.ALWAYS
        return result if is_always_recovered else replace(result, recovery=Recovery.AFTER_AN_OUTAGE)
    if job.is_last_poll:
        error = f"the evaluator had no result after {limits.max_poll_duration_secs:g} s of polling"
        cause = "" if isinstance(outcome, Pending) else f"; the last poll failed: {outcome.cause}"
        return Result(EvaluationStatus.TIMEOUT, error + cause, trouble=Trouble.FAILING)
    if isinstance(outcome, Transient):
        delay_secs = retry_delay(failures, outcome.retry_after_secs, limits.wait_scale)
        return Retry(delay_secs, failures, outcome.cause)
    intervals = outcome.next_poll_secs, job.default_poll_interval_secs, limits.polling_interval_secs
    interval = poll_interval(*intervals, wait_scale=limits.wait_scale)
    return Poll(interval, outcome.remote_id, limits.max_poll_duration_secs)


def retry_delay(failures_in_a_row: int, retry_after_secs: float, wait_scale: float = 1) -> float:
    backoff: float = wait_scale * _FIRST_RETRY_SECS * 2 ** min(failures_in_a_row - 1, 20)
    jittered = backoff * random.uniform(1 - _JITTER, 1 + _JITTER)
    return min(max(jittered, retry_after_secs), _LONGEST_RETRY_SECS)


def poll_interval(*in_order_of_precedence: float | None, wait_scale: float = 1) -> float:
    chosen = next(seconds for seconds in in_order_of_precedence if seconds is not None)
    return min(max(chosen, wait_scale * _SHORTEST_POLL_SECS), _LONGEST_POLL_SECS)
