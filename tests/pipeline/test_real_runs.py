"""394 graded runs from tau-bench and AgentDojo must give the success rates that their authors published."""

from collections import Counter

import pytest

from tests.support.api import ADMIN_KEY, Api, shared
from tests.support.evaluator import Answer, pending, reward

PUBLISHED = {"gpt-4o": (200, 84), "gpt-4o-2024-05-13": (97, 67), "claude-3-7-sonnet-20250219": (97, 86)}


def send_and_check(commands, ingest_url, query, evaluator):
    def send():
        runs = shared("runs/benchmark-runs.ndjson.gz")
        sent = commands.run("send", runs, runscore_url=ingest_url, runscore_key=ADMIN_KEY)
        assert (sent.returncode, sent.stdout) == (0, "Accepted 11,117, refused 0.\n"), sent.stderr

    send()
    evaluations = query.evaluated(394)
    assert len({row["session_id"] for row in evaluations}) == 394
    assert sum(row["event_count"] for row in evaluations) == 11_117
    for environment, (sessions, successes) in PUBLISHED.items():
        aggregate = query.read("/evaluations/aggregate", environment=environment)
        assert aggregate["status_counts"] == {"done": sessions, "error": 0, "timeout": 0}
        assert aggregate["score_stats"][0]["avg"] == pytest.approx(successes / sessions, abs=1e-15)
    for call in evaluator.posts[-394:]:
        assert query.export(call.json["session_id"]).content == call.body

    calls = len(evaluator.posts)
    send()
    assert query.jobs() == []
    assert query.evaluations() == evaluations
    assert (len(query.events()), len(evaluator.posts)) == (11_117, calls)
    return evaluations


def test_through_up(commands, evaluator, tmp_path):
    evaluator.on_post = reward
    up = commands.start(
        "up", "--data-dir", tmp_path / "up", evaluator_endpoint=evaluator.url, admin_key=ADMIN_KEY
    )
    with Api(up.url) as api:
        send_and_check(commands, up.url, api, evaluator)
    assert len(evaluator.posts) == 394


@pytest.mark.parametrize("difficult", [False, True], ids=["a plain evaluator", "503 first, then deferred"])
def test_through_separate_processes_with_two_dispatchers(commands, settings, evaluator, difficult):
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
        evaluations = send_and_check(commands, urls["ingest"], query, evaluator)
    assert {row["attempt_count"] for row in evaluations} == {2 if difficult else 1}
    assert len(evaluator.polls) == (394 if difficult else 0)
