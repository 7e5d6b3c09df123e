"""What becomes of a job after a call, as docs/reference/evaluator-contract.md describes it."""

import pytest

from runscore_contracts.states import EvaluationStatus, Trouble
from runscore_domain.next_step import (
    JobProgress,
    Pending,
    Poll,
    Recovery,
    Result,
    Retry,
    RetryLimits,
    Transient,
    Withdraw,
    failure,
    next_step,
)

DONE = Result(EvaluationStatus.DONE, scores={"quality": 1})
DOWN = Transient("HTTP 503", trouble=Trouble.DOWN)


def step(outcome, failures=0, *, is_last_poll=False, configured_interval=None, is_probe=False):
    limits = RetryLimits(max_attempts=5, polling_interval_secs=10, max_poll_duration_secs=3600)
    return next_step(JobProgress(failures, is_last_poll, configured_interval, is_probe), outcome, limits)


@pytest.mark.parametrize("result", [DONE, failure("HTTP 400")])
def test_a_result_ends_the_job_even_at_the_last_poll_or_the_last_attempt(result):
    assert step(result) == step(result, 4, is_last_poll=True) == result


def test_the_fifth_transient_failure_in_a_row_is_an_error_with_its_cause():
    fourth, fifth = step(DOWN, 3), step(DOWN, 4)
    assert fourth == Retry(pytest.approx(16, rel=0.2), 4, "HTTP 503")
    assert (fifth.status, fifth.error) == ("error", "HTTP 503")


def test_a_retry_waits_as_long_as_the_evaluator_asks():
    assert step(Transient("HTTP 429", retry_after_secs=90)).delay_secs == 90


@pytest.mark.parametrize(("asked", "configured", "used"), [(30, 20, 30), (None, 20, 20), (None, None, 10)])
def test_a_polls_interval_is_the_replys_or_else_the_configs_or_else_the_settings(asked, configured, used):
    assert step(Pending("job-7", asked), 4, configured_interval=configured) == Poll(used, "job-7", 3600)


@pytest.mark.parametrize("outcome", [Pending("job-7", 5), DOWN])
def test_a_last_poll_with_no_result_is_a_timeout_that_is_not_recovered(outcome):
    found = step(outcome, is_last_poll=True)
    assert (found.status, found.recovery) == ("timeout", Recovery.NEVER)


def test_only_a_failure_that_was_the_evaluators_trouble_is_recovered():
    rate_limited = step(Transient("HTTP 429", trouble=Trouble.RATE_LIMITED), 4)
    refused, forgotten = (
        failure("HTTP 401", Trouble.TOKEN_REFUSED),
        failure("HTTP 404", Trouble.JOB_FORGOTTEN),
    )
    assert rate_limited.recovery is refused.recovery is forgotten.recovery is Recovery.ALWAYS
    assert step(DOWN, 4).recovery is Recovery.AFTER_AN_OUTAGE
    assert failure("HTTP 400", Trouble.FAILING).recovery is failure("too long").recovery is Recovery.NEVER


def test_a_probe_that_fails_records_nothing_and_one_that_goes_well_is_like_any_job():
    assert step(DOWN, is_probe=True) == step(failure("HTTP 401"), is_probe=True) == Withdraw()
    assert step(DONE, is_probe=True) == DONE
    assert step(Pending("job-7", 5), is_probe=True) == Poll(5, "job-7", 3600)
