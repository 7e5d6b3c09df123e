"""Scored sessions, and labels for them."""

import re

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


def _form_field(page, name):
    found = re.search(rf'name="{name}" value="([^"]*)"', page)
    return found and found[1]


def start_review(browser, filters=None, **form):
    """Sends the form of `/review`, and returns the review's path."""
    page = browser.get("/review").text
    form |= {name: _form_field(page, name) for name in ("csrf", "nonce")}
    started = browser.post("/review", params=filters, data=form, follow_redirects=False)
    assert started.is_redirect, started.text
    return started.headers["location"]


def answer_review(browser, path, answer_for):
    """Presses the key that `answer_for` gives for each session's id, and returns how many there were."""
    turns = 0
    while shown := re.search(r'data-session="([^"]+)"', page := browser.get(path).text):
        form = {name: _form_field(page, name) for name in ("csrf", "place")} | {"said": answer_for(shown[1])}
        assert browser.post(path, data=form, follow_redirects=False).is_redirect
        turns += 1
    return turns
