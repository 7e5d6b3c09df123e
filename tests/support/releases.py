"""Sends the runs of a release. Each run's `agent_end` carries the reply that the evaluator is to give."""

from tests.support.api import event
from tests.support.evaluator import done

FAILS = {"status": "error", "error": "the judge is down"}
CRASHES = None


def obey(evaluator):
    """Makes the evaluator answer with the `reply` field of each session's last event."""
    evaluator.on_post = lambda call: call.json["events"][-1]["payload"]["reply"]


def passes(count, value=1):
    """Returns `count` replies whose score `passed` is `value`."""
    return [done(passed=value)] * count


def release(api, name, replies, *, tasks=None, at=0, **fields):
    """Sends one run for each reply, and waits until they are scored. A run that `CRASHES` has no end.

    With `tasks`, the runs take that many task ids in turn.
    """
    before, events = len(api.evaluations()), []
    for number, reply in enumerate(replies):
        own = {"session_id": f"{name}-{number}", **fields}
        task = {"task_id": f"t{number % tasks}"} if tasks else {}
        events.append(
            event("agent_start", at + number / 100, release=name, goal=f"Do {number}", **task, **own)
        )
        if reply is not CRASHES:
            events.append(event("agent_end", at + number / 100 + 1, reply=reply, **own))
    api.add(*events)
    api.evaluated(before + sum(reply is not CRASHES for reply in replies))
