from datetime import timedelta

import pytest

from runscore_contracts.alerts import Ending
from runscore_contracts.reading import MeasureRules
from runscore_domain.alerts import AlertCondition, PastAlert, TimedValue, regression_alert_states
from tests.support import steady
from tests.support.api import START

DESIGNS = {
    "8 and 200": ((8, 200), {}),
    "20 and 20": ((20, 20), {}),
    "500 and 20": ((500, 20), {}),
    "500 and 500": ((500, 500), {}),
    "25 other tasks, 4 trials": ((25, 25), {"trials": 4}),
    "10 tasks, 4 trials": ((10, 10), {"trials": 4, "paired": True}),
    "50 tasks": ((50, 50), {"paired": True}),
    "50 tasks, 4 trials": ((50, 50), {"trials": 4, "paired": True}),
}


@pytest.mark.parametrize("kind", steady.KINDS)
@pytest.mark.slow
def test_of_equal_sides_at_most_about_one_in_twenty_gets_a_false_verdict(kind):
    rates = {name: steady.false_verdict_rate(kind, sizes, **more) for name, (sizes, more) in DESIGNS.items()}
    print(kind, rates)
    assert 0.02 < max(rates.values()) < 0.062


@pytest.mark.slow
def test_alerts_are_rarely_false_and_yet_quick():
    false, delay = steady.share_of_months_with_a_false_alert(200), steady.median_runs_to_see_a_fall(300)
    print(f"false in {false:.1%} of months; a fall is seen after {delay} runs")
    assert false <= 0.05
    assert delay <= 80


def state(values, past=None, task=None):
    runs = [
        TimedValue(START + timedelta(minutes=at), task if not value else None, value)
        for at, value in enumerate(values)
    ]
    return regression_alert_states({"a": runs}, MeasureRules({}), {"a": past} if past else {})["a"]


@pytest.mark.slow
def test_a_lasting_fall_is_no_recovery_and_an_ended_one_is_not_told_again():
    history = [1] * 200 + [0] * 20
    trouble = state(history)
    assert isinstance(trouble, AlertCondition)
    past = PastAlert(trouble, START + timedelta(minutes=219), None)
    assert state(history + [0] * 5000, past) == trouble
    assert state(history + [1] * 30, past) is Ending.RECOVERED
    assert isinstance(state(history + [1] * 45), AlertCondition)
    assert (
        state(history + [1] * 45, past._replace(ended_at=START + timedelta(minutes=250))) is Ending.RECOVERED
    )


@pytest.mark.slow
def test_neither_trials_of_one_task_nor_a_tiny_fall_wake_anyone():
    assert state([1] * 200 + [0] * 20, task=("agent", "hard")) is Ending.RECOVERED
    assert state([0.9] * 200 + [0.89] * 200) is Ending.RECOVERED
