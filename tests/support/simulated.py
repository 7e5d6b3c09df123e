"""Simulated graded runs. No model made them: every step and every grade is drawn from a seeded generator.

They have the habits of real runs. Sessions interleave, `content` is often null, some tools fail, some sessions reuse
a `tool_call_id`, and a few calls get no result. Each `agent_end` carries the grade as `reward`, 0 or 1.
"""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.support.api import START, event, lines

USUAL, WEAK, STRONG = "usual-model", "weak-model", "strong-model"
TOOLS = ["cancel_order", "find_order", "get_balance"]

# Each model has a number of runs and a chance of success. There are more sessions, and more events, than fit on a page.
_MODELS = {USUAL: (140, 0.65), WEAK: (70, 0.5), STRONG: (90, 0.9)}
# The last agent is too rare for a comparison to have a verdict.
_AGENT_WEIGHTS = {"shop": 10, "travel": 10, "bank": 3}
_WEEK_SECS = 7 * 86_400


@dataclass(frozen=True)
class Run:
    session_id: str
    agent_id: str
    environment: str
    started_at: datetime
    reward: int
    failed_calls: int
    unanswered_calls: int
    events: list


def _simulate(chance, model, task, success_rate):
    (agent_id,) = chance.choices(list(_AGENT_WEIGHTS), list(_AGENT_WEIGHTS.values()))
    reward = int(chance.random() < success_rate)
    outcomes = chance.choices(["ok", "failed", "unanswered"], [85, 13, 2], k=chance.randint(1, 3))
    reuses_ids = chance.random() < 0.15

    steps = [("agent_start", {"task_id": str(task), "goal": f"Sort out order {1000 + task}."})]
    for number, outcome in enumerate(outcomes):
        call = {"tool_name": chance.choice(TOOLS), "tool_call_id": "call" if reuses_ids else f"call-{number}"}
        steps.append(("model_response", {"model": model, "content": None}))
        steps.append(("tool_use", {**call, "input": {"order": 1000 + task, "page": number}}))
        if outcome == "ok":
            steps.append(("tool_result", {**call, "output": {"total": chance.randint(10, 999)}}))
        elif outcome == "failed":
            steps.append(("tool_result", {**call, "error": "the service is busy"}))
    steps.append(("model_response", {"model": model, "content": f"Order {1000 + task} is sorted out."}))
    steps.append(("agent_end", {"reward": reward, "outcome": "success" if reward else "failed"}))

    session_id, start = f"simulated.{model}.{task}", chance.randrange(_WEEK_SECS)
    return Run(
        session_id=session_id,
        agent_id=agent_id,
        environment=model,
        started_at=START + timedelta(seconds=start),
        reward=reward,
        failed_calls=outcomes.count("failed"),
        unanswered_calls=outcomes.count("unanswered"),
        events=[
            event(kind, start + 600 * step, session_id, agent_id=agent_id, environment=model, **fields)
            for step, (kind, fields) in enumerate(steps)
        ],
    )


_chance = random.Random(1)
RUNS = [
    _simulate(_chance, model, task, success_rate)
    for model, (count, success_rate) in _MODELS.items()
    for task in range(count)
]
EVENTS = sorted((one for run in RUNS for one in run.events), key=lambda one: one["timestamp"])
NDJSON = lines(*EVENTS)
REWARDS = {model: [run.reward for run in RUNS if run.environment == model] for model in _MODELS}
