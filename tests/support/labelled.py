"""Scored sessions, and labels for them."""

from tests.support.api import event
from tests.support.evaluator import done


def label(session_id, value, key="ok", **fields):
    return {"session_id": session_id, "key": key, "value": value, **fields}


def post(api, *labels):
    """Sends the labels, and returns the API's receipt."""
    return api.post("/v1/labels", json={"labels": labels}).raise_for_status().json()


def score_sessions(api, evaluator, qualities, **fields):
    """Sends a session for each id in `qualities`, and waits until each is scored with its quality.

    The score is in none of the session's events, so a test can tell whether a page shows it.
    """
    before = api.read("/v1/evaluations/aggregate")["total"]
    said = {"reasoning": {"quality": "The judge's own words"}, "evaluator_version": "1"}
    evaluator.on_post = lambda call: done(quality=qualities[call.json["session_id"]]) | said
    for name, start in (("agent_start", 0), ("agent_end", 1)):
        api.add(
            *(event(name, start, session_id, goal="Where is my order?", **fields) for session_id in qualities)
        )
    api.evaluated(before + len(qualities))
