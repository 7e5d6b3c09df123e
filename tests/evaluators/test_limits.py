"""Limits hold over all dispatchers, delay work, and drop none."""

import threading
import time
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore_domain.admission import CallBudget
from tests.support.api import START, eventually
from tests.support.evaluator import done
from tests.support.evaluators import add, change, end_sessions, wait_for_verdict


def with_three_dispatchers(start):
    for _ in range(2):
        start("dispatcher", evaluator_endpoint=None)
    return start(evaluator_endpoint=None)


@pytest.mark.slow
def test_no_more_calls_are_open_than_the_limit_allows(start, second):
    api, lock, counts = with_three_dispatchers(start), threading.Lock(), [0]

    def slowly(_):
        with lock:
            counts.append(counts[-1] + 1)
        time.sleep(0.03)
        with lock:
            counts.append(counts[-1] - 1)
        return done(quality=1)

    second.on_post = slowly
    add(api, "policy", second, max_concurrency=3)
    end_sessions(api, 300)
    assert {(row["status"], row["attempt_count"]) for row in api.evaluated(300)} == {("done", 1)}
    assert (max(counts), len(second.posts)) == (3, 300)


@pytest.mark.slow
def test_calls_are_spaced_to_the_limit_a_minute_and_live_sessions_go_before_a_backfill(start, second):
    api = with_three_dispatchers(start)
    end_sessions(api, 20, "old")
    add(api, "policy", second, max_per_minute=600, paused=True)
    end_sessions(api, 100)
    api.post("/v1/backfills", json={"session_id": [f"old{number}" for number in range(20)]})
    assert (
        "100 job(s)"
        in eventually(lambda: len(api.jobs()) == 100 and wait_for_verdict(api, "policy", "paused"))["detail"]
    )
    assert second.posts == []
    change(api, "policy", paused=False)
    results = api.evaluated(120)
    assert {(row["status"], row["attempt_count"]) for row in results} == {("done", 1)}
    assert {row["trigger"] for row in results[:15]} == {"backfill"}
    # Six may go at once, and a call may start a moment after it is claimed.
    assert second.posts[-1].at - second.posts[0].at > (120 - 6) / 10 - 1


@given(
    st.sampled_from([1, 2, 59, 120, 121, 600, 5000]), st.lists(st.floats(0, 20), min_size=20, max_size=200)
)
def test_no_minute_has_more_calls_than_the_limit(most, pauses):
    budget, now, calls = CallBudget(False, None, most, None, None, None), 0, []
    for pause in pauses:
        now += pause**3 / 400
        moment = START + timedelta(seconds=now)
        room = budget.room(10_000, 0, moment)
        budget = budget.after(room, moment)
        calls.append((now, room))
        assert sum(count for at, count in calls if at >= now - 60.9) <= most
    assert calls[0][1] >= 1


def test_a_429_slows_the_evaluator_once_for_calls_that_were_sent_together_and_it_speeds_up_again():
    budget = CallBudget(False, None, None, None, None, None)
    for _ in range(8):
        budget = budget.slowed(
            START, sent_at=START - timedelta(seconds=0.1), good_rate=10, retry_after_secs=3600
        )
    rates = [budget.rate_at(START + timedelta(seconds=seconds)) for seconds in (0, 10, 120)]
    assert rates == [7, 14, float("inf")]
    assert [budget.room(1, 0, START + timedelta(seconds=seconds)) for seconds in (9, 10)] == [0, 1]
