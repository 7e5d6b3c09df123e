"""`WAIT_SCALE` shortens the fixed waits. Unscaled, these jobs would take longer than `result` waits."""

import pytest

from tests.support.evaluator import Answer, done, in_turn, pending


def test_a_wait_scale_shortens_the_back_off(start, evaluator):
    evaluator.on_post = in_turn(*[Answer(status=503)] * 7, done(quality=1))
    api = start(wait_scale=0.01, evaluator_max_attempts=8)
    api.add_run()
    assert api.result()["attempt_count"] == 8


@pytest.mark.slow
def test_a_wait_scale_shortens_the_shortest_poll_interval(start, evaluator):
    evaluator.on_post = pending(next_poll_secs=0)
    evaluator.on_poll = in_turn(*[pending(next_poll_secs=0)] * 160, done(quality=1))
    api = start(wait_scale=0.01)
    api.add_run()
    assert api.result()["status"] == "done"
