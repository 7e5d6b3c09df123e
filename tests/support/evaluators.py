"""Adds and changes evaluators through the API, and builds a model provider's replies to a judge."""

import json

from tests.support.api import event, eventually
from tests.support.evaluator import Answer

TONE = {"model": "gpt-4o-mini", "criteria": {"tone": "Was it polite?"}}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


def add(api, name, server, **settings):
    """Adds an evaluator at a `FakeEvaluator` or a URL, and returns it as the API does."""
    added = api.post("/v1/evaluators", json={"name": name, "url": getattr(server, "url", server), **settings})
    assert added.status_code == 201, added.text
    return added.json()


def change(api, name, **settings):
    changed = api.patch(f"/v1/evaluators/{name}", json=settings)
    assert changed.status_code == 200, changed.text
    return changed.json()


def end_sessions(api, count, prefix="s", **fields):
    """Sends an `agent_end` for each of the sessions `s0`, `s1` and so on."""
    api.add(*(event("agent_end", number, f"{prefix}{number}", **fields) for number in range(count)))


def wait_for_verdict(api, name, verdict):
    """Waits until the evaluator's health has that verdict, and returns the health."""

    def found():
        health = api.read(f"/v1/evaluators/{name}")["health"]
        return health["verdict"] == verdict and health

    return eventually(found)


def provider_reply(content, finish_reason="stop", usage=USAGE, **message):
    """Returns a chat completion whose message is `content`."""
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message}}
    return Answer({"choices": [choice], "usage": usage})


def grades(**scores):
    """Returns a chat completion that gives a judge these scores."""
    return provider_reply(
        json.dumps({name: {"reasoning": "See event 1.", "score": score} for name, score in scores.items()})
    )
