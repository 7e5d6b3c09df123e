"""A Runscore that has scored some runs by their `reward`."""

from contextlib import contextmanager

from tests.support import running
from tests.support.api import Api
from tests.support.evaluator import FakeEvaluator, reward


@contextmanager
def scored_by_reward(settings, events, sessions):
    """Starts all the services, sends the events, and gives the API once that many sessions are scored."""
    with FakeEvaluator() as evaluator:
        evaluator.on_post = reward
        # These services stay up beside other tests, so their background work should seldom look for something to do.
        settings = {**settings, "evaluator_endpoint": evaluator.url, "evaluator_poll_idle_secs": 5}
        context = running.services(running.ALL_SERVICES, settings)
        with running.on_a_thread(context) as url, Api(url) as api:
            api.post("/events", content=events)
            api.evaluated(sessions)
            yield api
