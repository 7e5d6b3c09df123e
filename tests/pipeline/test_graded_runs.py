"""Graded runs, sent by the command and scored by their grade, must give the success rates that they hold."""

import gzip
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.api import ADMIN_KEY, Api, shared
from tests.support.evaluator import Answer, pending, reward
from tests.support.simulated import EVENTS, NDJSON, REWARDS, RUNS


@dataclass
class Graded:
    path: Path
    events: int
    sessions_and_successes: dict


@pytest.fixture
def simulated(tmp_path):
    path = tmp_path / "simulated.ndjson.gz"
    path.write_bytes(gzip.compress(NDJSON))
    return Graded(
        path, len(EVENTS), {model: (len(rewards), sum(rewards)) for model, rewards in REWARDS.items()}
    )


@pytest.fixture
def published():
    """394 runs from tau-bench and AgentDojo, with the figures that their authors published."""
    figures = {"gpt-4o": (200, 84), "gpt-4o-2024-05-13": (97, 67), "claude-3-7-sonnet-20250219": (97, 86)}
    return Graded(shared("runs/benchmark-runs.ndjson.gz"), 11_117, figures)


def send_and_check(runs, commands, ingest_url, query, evaluator):
    def send():
        sent = commands.run("send", runs.path, runscore_url=ingest_url, runscore_key=ADMIN_KEY)
        assert (sent.returncode, sent.stdout) == (0, f"Accepted {runs.events:,}, refused 0.\n"), sent.stderr

    send()
    total = sum(sessions for sessions, _ in runs.sessions_and_successes.values())
    evaluations = query.evaluated(total)
    assert len({row["session_id"] for row in evaluations}) == total
    assert sum(row["event_count"] for row in evaluations) == runs.events
    for environment, (sessions, successes) in runs.sessions_and_successes.items():
        aggregate = query.read("/evaluations/aggregate", environment=environment)
        assert aggregate["status_counts"] == {"done": sessions, "error": 0, "timeout": 0}
        assert aggregate["score_stats"][0]["avg"] == pytest.approx(successes / sessions, abs=1e-15)
    last_bodies = {call.json["session_id"]: call.body for call in evaluator.posts}
    for row in evaluations:
        assert query.export(row["session_id"]).content == last_bodies[row["session_id"]]

    calls = len(evaluator.posts)
    send()
    assert query.jobs() == []
    assert query.evaluations() == evaluations
    assert (len(query.events()), len(evaluator.posts)) == (runs.events, calls)
    return evaluations


@pytest.mark.parametrize("source", ["simulated", "published"])
def test_up_gives_the_success_rates(commands, evaluator, tmp_path, request, source):
    runs = request.getfixturevalue(source)
    evaluator.on_post = reward
    up = commands.start(
        "up", "--data-dir", tmp_path / "up", evaluator_endpoint=evaluator.url, admin_key=ADMIN_KEY
    )
    with Api(up.url) as api:
        evaluations = send_and_check(runs, commands, up.url, api, evaluator)
    assert len(evaluator.posts) == len(evaluations)


@pytest.mark.parametrize("difficult", [False, True], ids=["a plain evaluator", "503 first, then deferred"])
def test_separate_processes_with_two_dispatchers_give_the_success_rates(
    simulated, commands, settings, evaluator, difficult
):
    attempts, results = Counter(), {}

    def fail_then_defer(call):
        key = call.headers["idempotency-key"]
        attempts[key] += 1
        results[key] = reward(call)
        return Answer(status=503) if attempts[key] == 1 else pending(key, next_poll_secs=1)

    evaluator.on_post = fail_then_defer if difficult else reward
    evaluator.on_poll = lambda call: results[call.path.rpartition("/")[2]]
    names = ("dispatcher", "dispatcher", "query", "ingest", "scheduler")
    urls = {name: one.url for name, one in zip(names, commands.serve(*names, **settings), strict=True)}
    with Api(urls["query"]) as query:
        evaluations = send_and_check(simulated, commands, urls["ingest"], query, evaluator)
    assert {row["attempt_count"] for row in evaluations} == {2 if difficult else 1}
    assert len(evaluator.polls) == (len(RUNS) if difficult else 0)
