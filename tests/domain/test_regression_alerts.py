"""When a regression alert starts and ends, as docs/how-to/alerts.md describes it."""

from datetime import timedelta

import pytest

from runscore_contracts.alerts import Ending
from runscore_contracts.reading import MeasureRules
from runscore_domain.alerts import AlertCondition, PastAlert, regression_alert_states
from runscore_domain.changes import HISTORY
from runscore_domain.like_runs import TimedValue, earlier_windows
from tests.support.api import START

A_DAY = 96
"""The runs of these tests are a quarter of an hour apart."""
DAY, HARD_DAY = [1] * A_DAY, [0, 1] * (A_DAY // 2)
DAY_AND_HARD_NIGHT = [1] * 64 + [0, 0, 0, 1] * 8
SUITE = [1] * 80 + [0] * 20


def time_of(place):
    return START + timedelta(minutes=15 * place)


def timed(values, tasks=None):
    """With `tasks`, the runs take that many tasks in turn."""
    return [
        TimedValue(time_of(at), tasks and ("bot", str(at % tasks)), value) for at, value in enumerate(values)
    ]


def state(runs, past=None, read=HISTORY, other_scores=0):
    recent = runs[-read:]
    earlier = {
        window: [run for run in runs if window.start <= run.started_at <= window.end]
        for window in earlier_windows(recent)
    }
    watched = {"a": recent} | {str(number): [] for number in range(other_scores)}
    return regression_alert_states(watched, MeasureRules({}), {"a": past} if past else {}, {"a": earlier})[
        "a"
    ]


def alerts(runs, **more):
    return isinstance(state(runs, **more), AlertCondition)


def test_a_lasting_fall_is_no_recovery_and_an_ended_one_is_not_told_again():
    history = [1] * 200 + [0] * 20
    trouble = state(timed(history))
    past = PastAlert(trouble, time_of(219), None)
    assert state(timed(history + [0] * 5000), past) == trouble
    assert state(timed(history + [1] * 30), past) is Ending.RECOVERED
    assert alerts(timed(history + [1] * 45))
    ended = past._replace(ended_at=time_of(250))
    assert not alerts(timed(history + [1] * 45), past=ended)
    assert alerts(timed(history + [1] * 300 + [0] * 15), past=ended)


def test_a_level_that_was_accepted_raises_no_second_alert_but_a_further_fall_does():
    history = DAY * 8 + HARD_DAY
    turned_off = PastAlert(state(timed(history)), time_of(len(history) - 1), time_of(len(history)))
    assert not alerts(timed(history + HARD_DAY * 2), past=turned_off)
    assert alerts(timed(history + HARD_DAY * 2 + [0] * 50), past=turned_off)


def test_a_tiny_fall_wakes_nobody():
    assert not alerts(timed([0.9] * 200 + [0.89] * 200))


@pytest.mark.parametrize(
    ("fields", "is_told"),
    [
        (lambda _: {"task": ("bot", "hard")}, False),
        (lambda _: {"question": "q", "user_id": "ann"}, False),
        (lambda _: {"question": "q"}, False),
        (lambda number: {"question": "q", "user_id": str(number)}, True),
    ],
    ids=["one task", "one user", "no user", "twenty users"],
)
def test_twenty_failures_within_an_hour_count_once_if_they_repeat_a_request(fields, is_told):
    failure = TimedValue(time_of(200), None, 0)
    assert alerts(timed([1] * 200) + [failure._replace(**fields(number)) for number in range(20)]) is is_told


def test_a_question_that_every_run_has_is_no_retry():
    assert alerts([TimedValue(START, None, value, "Run the job") for value in [1] * 200 + [0] * 20])


def test_only_the_first_hard_night_alerts_and_says_that_it_may_be_usual():
    assert "no earlier week shows" in state(timed(DAY_AND_HARD_NIGHT)).message
    assert not any(alerts(timed(DAY_AND_HARD_NIGHT * days)) for days in (2, 3, 8, 15))


@pytest.mark.parametrize("read", [HISTORY, 3 * A_DAY])
def test_a_hard_weekend_is_no_fall_and_a_hard_weekday_is(read):
    week = DAY * 5 + HARD_DAY * 2
    assert not alerts(timed(week + DAY * 5 + HARD_DAY), read=read)
    assert "no earlier week" not in state(timed(week * 2 + DAY * 3 + HARD_DAY), read=read).message


def test_a_fall_back_to_the_level_of_earlier_weeks_is_a_fall():
    assert alerts(timed(HARD_DAY * 28 + DAY * 4 + HARD_DAY), read=4 * A_DAY)


def test_a_suite_may_run_its_hard_tasks_together_and_gain_new_ones():
    def alerts_without_hours(runs):
        return isinstance(regression_alert_states({"a": runs}, MeasureRules({}), {}, {})["a"], AlertCondition)

    assert not alerts_without_hours(timed(SUITE * 2, tasks=100))
    added = [TimedValue(time_of(300), ("bot", f"new {number}"), 0) for number in range(15)]
    assert not alerts_without_hours(timed([1] * 300, tasks=100) + added)
    assert alerts_without_hours(timed(SUITE * 2 + [0] * 15, tasks=100))


def test_a_suite_has_recovered_only_once_its_fallen_tasks_pass_again():
    history = [1] * 400 + [0] * 20
    past = PastAlert(state(timed(history, tasks=200)), time_of(419), None)
    assert alerts(timed(history + [1] * 180, tasks=200), past=past)
    assert not alerts(timed(history + [1] * 200, tasks=200), past=past)


def test_more_scores_need_more_evidence():
    slight = timed(([1] * 9 + [0]) * 60 + [0] * 8 + [1] * 1)
    assert (alerts(slight), alerts(slight, other_scores=5000)) == (True, False)
