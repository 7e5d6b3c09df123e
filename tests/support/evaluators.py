"""Evaluators that are added through the API, and a provider's replies."""

import json

from tests.support.api import event, eventually
from tests.support.evaluator import Answer

TONE = {"model": "gpt-4o-mini", "criteria": {"tone": "Was it polite?"}}
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


def add(api, name, server, **settings):
    added = api.post("/v1/evaluators", json={"name": name, "url": getattr(server, "url", server), **settings})
    assert added.status_code == 201, added.text
    return added.json()


def change(api, name, **settings):
    changed = api.patch(f"/v1/evaluators/{name}", json=settings)
    assert changed.status_code == 200, changed.text
    return changed.json()


def end_sessions(api, count, prefix="s", **fields):
    api.add(*(event("agent_end", number, f"{prefix}{number}", **fields) for number in range(count)))


def wait_for_verdict(api, name, verdict):
    """Waits for it, and gives the whole of the evaluator's health."""

    def found():
        health = api.read(f"/v1/evaluators/{name}")["health"]
        return health["verdict"] == verdict and health

    return eventually(found)


def provider_reply(content, finish_reason="stop", usage=USAGE, **message):
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message}}
    return Answer({"choices": [choice], "usage": usage})


def grades(**scores):
    return provider_reply(
        json.dumps({name: {"reasoning": "See event 1.", "score": score} for name, score in scores.items()})
    )
