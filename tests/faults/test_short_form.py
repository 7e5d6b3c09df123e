import pytest

from tests.faults.scenario import FAULTS, run

pytestmark = pytest.mark.slow


@pytest.mark.timeout(480)
def test_every_session_is_scored_once_through_each_fault_in_turn(tmp_path):
    assert run(tmp_path, FAULTS, sessions=200, per_second=15, seed=1, pause_secs=1).faults == FAULTS


def test_every_session_is_scored_once_when_up_is_killed(tmp_path):
    assert run(tmp_path, ["kill-up"], sessions=100, per_second=30, seed=1).faults == ["kill-up"]


def test_three_dispatchers_and_two_schedulers_never_have_two_calls_open_for_a_session(tmp_path):
    faults = ["repeat-messages"] * 6
    outcome = run(tmp_path, faults, sessions=400, per_second=100, seed=1, pause_secs=0.2)
    assert (outcome.faults, outcome.overlaps) == (faults, 0)
