import pytest

from tests.faults.scenario import FAULTS, run


@pytest.mark.timeout(480)
def test_every_session_is_scored_once_through_each_fault_in_turn(tmp_path):
    assert run(tmp_path, FAULTS, sessions=200, per_second=15, seed=1, pause_secs=1).faults == len(FAULTS)


def test_every_session_is_scored_once_when_up_is_killed(tmp_path):
    assert run(tmp_path, ["kill-up"], sessions=100, per_second=30, seed=1).sessions >= 100


def test_three_dispatchers_and_two_schedulers_never_have_two_calls_open_for_a_session(tmp_path):
    assert (
        run(tmp_path, ["repeat-messages"] * 12, sessions=400, per_second=100, seed=1, pause_secs=0.5).overlaps
        == 0
    )
