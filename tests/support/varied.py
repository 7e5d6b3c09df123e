"""Simulated runs on which slices differ in every way: by evaluator, version, status, older results, labels and cost."""

import random
import time
from contextlib import contextmanager
from datetime import UTC, datetime

from tests.support import evaluators, labelled, running
from tests.support.api import Api, eventually
from tests.support.evaluator import FakeEvaluator

SESSIONS = 150
RELEASES = ("1.0", "1.1, beta")
PRICES = {"large": 0.012, "small": 0.001, "own": None}


def _events_of(number, chance):
    """The release `1.1, beta` and the tool `refund` make runs worse. One run in twelve never ends."""
    release, tools = RELEASES[number % 2], chance.sample(["search", "refund", "pay"], chance.randint(0, 2))
    started = time.time() - chance.uniform(3600, 4 * 86_400)
    steps = [
        {
            "type": "agent_start",
            "release": release,
            "user_id": f"user-{number % 7}",
            "task_id": f"task-{number // 2 % 25}" if number % 5 else None,
            "tags": {"plan": chance.choice(["free", "pro"])} if number % 9 else {},
        }
    ]
    for model in chance.sample(sorted(PRICES), chance.randint(0, 2)):
        cost = PRICES[model] and PRICES[model] * chance.uniform(1, 1.4 + number % 2)
        steps.append(
            {
                "type": "model_response",
                "model": model,
                "input_tokens": 100,
                "output_tokens": 9,
                "cost_usd": cost,
            }
        )
    for tool in tools:
        error = {"error": f"{tool} timed out"} if chance.random() < 0.3 else {}
        steps += {"type": "tool_use", "tool_name": tool}, {"type": "tool_result", "tool_name": tool, **error}
    if number % 12:
        steps.append(
            {"type": "agent_end", "is_bad": "refund" in tools and (number % 2 or chance.random() < 0.3)}
        )
    common = {
        "session_id": f"s{number}",
        "agent_id": "bot",
        "environment": chance.choice(["prod", "prod", "dev"]),
    }
    times = (datetime.fromtimestamp(started + 2 * place, UTC).isoformat() for place in range(len(steps)))
    return [{**common, **step, "timestamp": at} for step, at in zip(steps, times, strict=True)]


def _scoring(version, number_key, text_key):
    def answer(call):
        chance = random.Random(f"{version} {number_key} {call.json['session_id']}")
        if chance.random() < 0.12:
            return {"status": "error", "error": "the judge gave up"}
        is_bad = call.json["events"][-1]["payload"].get("is_bad")
        scores = {number_key: round(chance.uniform(0, 0.3) if is_bad else chance.uniform(0.6, 1), 2)}
        scores |= (
            {text_key: "wrong" if is_bad else chance.choice(["fine", "slow"])}
            if chance.random() < 0.9
            else {}
        )
        return {"status": "done", "scores": scores, "evaluator_version": version}

    return answer


def _wait_for_results(api):
    eventually(lambda: not api.sessions(evaluation_state="queued,evaluating"))


def _score_again(api, **filters):
    backfill = api.post("/v1/backfills", json=filters).raise_for_status().json()
    eventually(lambda: api.read(f"/v1/backfills/{backfill['id']}")["status"] == "done")


@contextmanager
def varied_runs(settings):
    """Gives the API. `default` scores every run and `policy` a sample, and both have had the versions v1 and v2."""
    chance = random.Random(7)
    with FakeEvaluator() as default, FakeEvaluator() as policy:
        default.on_post, policy.on_post = _scoring("v1", "quality", "kind"), _scoring("v1", "tone", "verdict")
        services = running.services(running.ALL_SERVICES, {**settings, "evaluator_endpoint": default.url})
        with running.on_a_thread(services) as url, Api(url) as api:
            evaluators.add(api, "policy", policy, sample_rate=0.6)
            api.add(*(event for number in range(SESSIONS) for event in _events_of(number, chance)))
            _wait_for_results(api)
            default.on_post, policy.on_post = (
                _scoring("v2", "quality", "kind"),
                _scoring("v2", "tone", "verdict"),
            )
            _score_again(api, evaluator="default", environment="prod", evaluated="latest")
            _score_again(api, evaluator="policy", tag="plan:pro", evaluated="latest")
            _wait_for_results(api)
            drawn = chance.sample(range(SESSIONS), 70)
            labelled.post(
                api, *(labelled.label(f"s{number}", chance.random() < 0.7, random=True) for number in drawn)
            )
            for score in ("quality", "policy/tone"):
                api.put("/v1/agreement", json={"score": score, "label": "ok"}).raise_for_status()
            yield api
