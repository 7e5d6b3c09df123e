"""After an evaluator's trouble, what failed is scored with nobody's help."""

import threading
import time
from collections import Counter

import pytest

from tests.support.api import ADMIN_KEY, eventually
from tests.support.clock import move_clock
from tests.support.evaluator import HANG_UP, Answer, done, in_turn, pending
from tests.support.evaluators import add, change, end_sessions, wait_for_verdict
from tests.support.servers import sql


def latest(api):
    return Counter((row["status"], row["trigger"]) for row in api.evaluations(latest_per_session=True))


def until_probed(api, settings, server):
    """Moves the clock on to the next probe, and waits for its job to end."""
    before, url = len(server.posts), settings["database_url"]
    eventually(lambda: sql(url, "SELECT FROM evaluators WHERE probe_at IS NOT NULL"))
    move_clock(url, seconds=301)
    eventually(lambda: len(server.posts) > before and not api.jobs())


@pytest.mark.parametrize(
    ("trouble", "verdict"),
    [(HANG_UP, "down"), (Answer(status=500), "failing"), (Answer(status=401), "token_refused")],
)
def test_a_failed_probe_records_nothing_and_a_good_one_brings_everything_back(
    start, settings, evaluator, commands, trouble, verdict
):
    api = start(evaluator_max_attempts=2)
    evaluator.on_post = trouble
    end_sessions(api, 100)
    api.evaluated(100)
    fix = wait_for_verdict(api, "default", verdict)["fix"]
    assert fix[:40] in commands.run("doctor", "--json", runscore_url=api.url, runscore_key=ADMIN_KEY).stdout
    until_probed(api, settings, evaluator)
    assert (latest(api), len(api.evaluations())) == ({("error", "agent_end"): 100}, 100)

    evaluator.on_post = done(quality=1)
    until_probed(api, settings, evaluator)
    api.evaluated(200)
    assert latest(api) == {("done", "recovery"): 100}
    wait_for_verdict(api, "default", "healthy")


def test_a_mended_token_is_tried_at_once(start, second):
    api = start(evaluator_endpoint=None)
    second.on_post = lambda call: (
        done() if call.headers["authorization"] == "Bearer new" else Answer(status=403)
    )
    add(api, "policy", second, token="old")
    end_sessions(api, 20)
    api.evaluated(20)
    change(api, "policy", token="new")
    api.evaluated(40)
    assert latest(api) == {("done", "recovery"): 20}


def test_a_job_that_the_evaluator_has_forgotten_is_posted_again(api, evaluator):
    evaluator.on_post, evaluator.on_poll = in_turn(pending(next_poll_secs=1), done()), Answer(status=404)
    api.add_run()
    api.result()
    api.add_run("next")
    assert [row["trigger"] for row in api.evaluated(2, session_id="s1")] == ["recovery", "agent_end"]


@pytest.mark.slow
def test_a_limit_of_five_calls_a_second_costs_no_result(api, evaluator):
    lock, taken = threading.Lock(), Counter()

    def limited(_):
        with lock:
            taken[second := int(time.monotonic())] += 1
            return done(quality=1) if taken[second] <= 5 else Answer(status=429)

    evaluator.on_post = limited
    end_sessions(api, 100)
    wait_for_verdict(api, "default", "rate_limited")
    eventually(lambda: len(api.evaluations(status="done")) == 100, 150)
    assert len(evaluator.posts) < 250


@pytest.mark.slow
def test_a_session_that_alone_makes_the_evaluator_fail_is_not_tried_for_ever(start, settings, evaluator):
    api = start(evaluator_max_attempts=2)
    evaluator.on_post = lambda call: Answer(status=500) if call.json["session_id"] == "s1" else done()
    api.add_run()
    for count in (1, 2, 3):
        api.evaluated(count, session_id="s1")
        api.add_run(f"fine-{count}")
        api.result(f"fine-{count}")
    eventually(lambda: not sql(settings["database_url"], "SELECT FROM recoveries"))
    assert ([row["trigger"] for row in api.evaluations(session_id="s1")], api.jobs()) == (
        ["recovery", "recovery", "agent_end"],
        [],
    )


def test_what_failed_among_good_calls_or_was_refused_or_is_too_old_is_left(start, settings, evaluator):
    api, url = start(evaluator_max_attempts=2), settings["database_url"]
    answers = {"poison": Answer(status=500), "refused": Answer(status=400), "old": Answer(status=401)}
    evaluator.on_post = lambda call: answers.get(call.json["session_id"], done())
    for name in ("poison", "refused"):
        api.add_run(name)
    eventually(lambda: api.jobs(session_id="poison") and api.jobs(session_id="poison")[0]["last_error"])
    api.add_run("fine")
    api.evaluated(3)
    api.add_run("old")
    api.evaluated(4)
    assert [tuple(row) for row in sql(url, "SELECT session_id FROM recoveries")] == [("old",)]
    move_clock(url, days=1)
    eventually(lambda: not sql(url, "SELECT FROM recoveries"))


def test_the_verdict_is_not_green_before_a_call_nor_while_jobs_are_deferred_for_long(
    start, settings, evaluator
):
    api = start()
    assert wait_for_verdict(api, "default", "untried")["fix"] == ""
    evaluator.on_post = evaluator.on_poll = pending(next_poll_secs=3000)
    api.add_run()
    wait_for_verdict(api, "default", "healthy")
    move_clock(settings["database_url"], minutes=11)
    wait_for_verdict(api, "default", "deferring")
    assert [one["health"]["verdict"] for one in api.read("/v1/status")["evaluators"]] == ["deferring"]
    eventually(lambda: 'verdict="deferring"} 1' in api.get("/metrics").text)


@pytest.mark.parametrize("status", [500, 503])
def test_one_good_call_ends_an_outage_but_not_calls_that_keep_failing_now_and_then(start, evaluator, status):
    api = start(evaluator_max_attempts=1, evaluator_recover_secs=0)
    evaluator.on_post = Answer(status=status)
    end_sessions(api, 20)
    api.evaluated(20)
    evaluator.on_post = done()
    api.add_run("after")
    wait_for_verdict(api, "default", "healthy")

    for number in range(10):
        evaluator.on_post = done() if number % 2 else Answer(status=status)
        api.add_run(f"flaky{number}")
        api.result(f"flaky{number}")
    eventually(lambda: "some of its calls" in wait_for_verdict(api, "default", "failing")["detail"])
