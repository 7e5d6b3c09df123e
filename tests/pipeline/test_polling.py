"""Deferred results, and the evaluator's `/config`."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.support.api import event, eventually
from tests.support.evaluator import Answer, Gate, done, in_turn, pending
from tests.support.servers import sql

STILL_PENDING = {"status": "pending"}


def advertised(settings):
    rows = sql(settings["database_url"], "SELECT * FROM evaluators WHERE checked_at IS NOT NULL")
    return dict(rows[0]) if rows else {}


def test_a_deferred_job_is_polled_until_done_and_never_posted_again(start, evaluator):
    evaluator.on_post = pending(next_poll_secs=0)
    evaluator.on_poll = in_turn(STILL_PENDING, Answer(status=502), done(quality=0.7))
    api = start(
        evaluator_polling_interval_secs=0.01,
        evaluator_poll_idle_secs=3600,
        evaluator_token="t",
        wait_scale=0.25,
    )
    api.add_run()
    result = api.result()
    assert (result["scores"], result["attempt_count"]) == ({"quality": 0.7}, 1)
    assert len(evaluator.posts) == 1
    assert [(call.path, call.headers["authorization"]) for call in evaluator.polls] == [
        ("/evaluate/job-1", "Bearer t")
    ] * 3
    assert all(
        later.at - earlier.at >= 0.25 for earlier, later in pairwise(evaluator.posts + evaluator.polls)
    )
    assert result["duration_ms"] >= 750


def test_a_job_id_is_url_encoded(api, evaluator):
    paths = {"a/b c?d#é%2F": "a%2Fb%20c%3Fd%23%C3%A9%252F", "..": "%2E%2E", 17: "17"}
    evaluator.on_post = in_turn(*(pending(job_id, next_poll_secs=1) for job_id in paths))
    for number in range(3):
        api.add_run(f"s{number}")
    api.evaluated(3)
    assert {call.path for call in evaluator.polls} == {f"/evaluate/{path}" for path in paths.values()}


@pytest.mark.parametrize(
    ("in_reply", "in_config", "expected"),
    [(500, 1000, 500), (None, 1000, 1000), (None, None, 2000), (10**30, 1, 3600)],
)
def test_the_poll_interval_is_the_replys_then_the_configs_then_the_settings(
    start, settings, evaluator, in_reply, in_config, expected
):
    evaluator.on_config = {"default_poll_interval_secs": in_config}
    evaluator.on_post = pending(next_poll_secs=in_reply)
    api = start(evaluator_polling_interval_secs=2000, evaluator_max_poll_duration_secs=99_999)
    eventually(lambda: advertised(settings))
    api.add_run()
    (job,) = eventually(lambda: api.jobs(status="polling"))
    wait = datetime.fromisoformat(job["next_attempt_at"]) - datetime.now(UTC)
    assert expected - 120 < wait.total_seconds() <= expected


@pytest.mark.parametrize(
    ("last_answer", "status"), [(STILL_PENDING, "timeout"), (Answer(status=503), "timeout"), (done(), "done")]
)
def test_at_the_deadline_comes_one_last_poll_however_long_the_interval(start, evaluator, last_answer, status):
    evaluator.on_post, evaluator.on_poll = pending(next_poll_secs=3000), last_answer
    api = start(evaluator_max_poll_duration_secs=1.5)
    api.add_run()
    result = api.result()
    (poll,) = evaluator.polls
    assert poll.at - evaluator.posts[0].at >= 1.5
    assert result["status"] == status
    assert status == "done" or result["error"].startswith("the evaluator had no result after 1.5 s")


def test_the_deadline_runs_from_the_first_pending(start, evaluator):
    evaluator.on_post = evaluator.on_poll = pending(next_poll_secs=1)
    api = start(evaluator_max_poll_duration_secs=2.5)
    api.add_run()
    assert api.result()["status"] == "timeout"
    assert 1 <= len(evaluator.polls) <= 3


def test_failures_in_a_row_end_a_polling_job_and_a_good_reply_resets_them(start, evaluator):
    busy = Answer(status=503)
    evaluator.on_post = in_turn(busy, pending(next_poll_secs=0))
    evaluator.on_poll = in_turn(busy, pending(next_poll_secs=0), busy, Answer(status=500))
    api = start(evaluator_max_attempts=2, wait_scale=0.2)
    api.add_run()
    result = api.result()
    assert (result["status"], result["error"], result["attempt_count"]) == (
        "error",
        "HTTP 500 from evaluator",
        2,
    )
    assert len(evaluator.polls) == 4


def test_a_job_that_the_evaluator_has_forgotten_is_a_terminal_error(api, evaluator):
    evaluator.on_post, evaluator.on_poll = pending(next_poll_secs=1), Answer({"detail": "no such job"}, 404)
    api.add_run()
    assert api.result()["error"] == "HTTP 404 from evaluator: no such job"
    assert (len(evaluator.posts), len(evaluator.polls)) == (1, 1)


def test_a_deferred_result_has_seen_what_was_posted_and_not_what_came_since(api, evaluator):
    evaluator.on_post, evaluator.on_poll = (
        pending(next_poll_secs=1),
        in_turn(STILL_PENDING | {"next_poll_secs": 1}, done()),
    )
    api.add_run()
    eventually(lambda: evaluator.posts)
    api.add(event("note", 0.5))
    assert api.result()["event_count"] == 2


def test_a_hanging_config_holds_no_evaluation_up(start, evaluator):
    evaluator.on_config = gate = Gate({})
    api = start(evaluator_request_timeout_ms=200_000)
    eventually(lambda: evaluator.config_reads)
    api.add_run()
    assert api.result()["status"] == "done"
    gate.open()


def test_a_failed_config_read_is_retried_long_before_the_next_refresh(start, evaluator):
    evaluator.on_config = in_turn(Answer(status=500), {"inactivity_timeout_secs": 1})
    api = start(evaluator_config_refresh_secs=3600)
    api.add(event("agent_start"))
    assert api.result()["trigger"] == "inactivity"


def test_the_config_is_read_periodically_and_a_failure_keeps_the_last_good_values(start, settings, evaluator):
    evaluator.on_config = {"inactivity_timeout_secs": 3600}
    api = start(evaluator_config_refresh_secs=0.1)
    eventually(lambda: advertised(settings).get("inactivity_timeout_secs") == 3600)
    evaluator.on_config = {"inactivity_timeout_secs": 1}
    eventually(lambda: advertised(settings)["inactivity_timeout_secs"] == 1)
    evaluator.on_config = {"inactivity_timeout_secs": "never"}
    eventually(lambda: advertised(settings)["config_error"])
    api.add(event("agent_start"))
    assert api.result()["trigger"] == "inactivity"
