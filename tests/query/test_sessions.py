import itertools
import random

import pytest

from tests.support.api import event, eventually
from tests.support.evaluator import Gate, in_turn, pending


def test_a_row_sums_up_its_events(start):
    api = start("ingest", "query")
    api.add(
        event("model_response", 3, agent_id="helper", input_tokens=2**31 - 1, output_tokens=5),
        event("agent_start", 0, environment="prod", release="7"),
        event("model_response", 9, agent_id="helper", input_tokens=2**31 - 1, output_tokens="many"),
        event("tool_result", 4, agent_id="helper", error="boom", input_tokens=100),
        event("agent_end", 5),
    )
    assert api.sessions() == [
        {
            "session_id": "s1",
            "agent_id": "bot",
            "environment": "prod",
            "release": "7",
            "agents": [{"agent_id": "helper", "event_count": 3}, {"agent_id": "bot", "event_count": 2}],
            "event_count": 5,
            "error_count": 1,
            "user_id": None,
            "task_id": None,
            "tags": {},
            "tags_left_out": 0,
            "goal": None,
            "outcome": None,
            "duration_ms": 5000,
            "tool_calls": 1,
            "cost_usd": None,
            "unpriced_calls": 2,
            "models": [],
            "tools": [],
            "failures": [api.read("/v1/failures")["groups"][0]["id"]],
            "traced_calls": None,
            "wordless_calls": 0,
            "silent_calls": 1,
            "unread_attributes": [],
            "cut_spans": 0,
            "input_tokens": 2**32 - 2,
            "output_tokens": 5,
            "cached_input_tokens": 0,
            "is_history": False,
            "is_imported": False,
            "started_at": "2026-03-01T10:00:00Z",
            "ended_at": "2026-03-01T10:00:05Z",
            "last_event_at": "2026-03-01T10:00:09Z",
            "first_event_id": 2,
            "last_event_id": 3,
            "evaluation_state": "queued",
            "latest_evaluation": None,
            "evaluators": {"default": {"state": "queued", "latest": None, "last_done": None}},
        }
    ]
    assert api.get("/v1/sessions/unknown").status_code == 404


def test_the_state_says_where_a_session_stands_at_each_step(start, evaluator):
    def stands(state):
        eventually(lambda: api.state() == state)
        others = {"no_evaluator", "open", "queued", "evaluating", "evaluated", "stale"} - {state}
        assert len(api.sessions(evaluation_state=state)) == 1
        assert api.sessions(evaluation_state=",".join(others)) == []

    api = start(evaluator_endpoint=None)
    api.add(event("agent_start"))
    stands("no_evaluator")
    api.stop()
    api = start("ingest", "scheduler", "query")
    stands("open")
    api.add(event("agent_end", 1))
    eventually(api.jobs)
    stands("queued")
    evaluator.on_post = in_turn(gate := Gate(), pending(next_poll_secs=999))
    start("dispatcher")
    stands("evaluating")
    gate.open()
    stands("evaluated")
    assert api.sessions()[0]["latest_evaluation"] == api.result()
    api.add(event("note", 2))
    stands("stale")
    api.re_evaluate()
    eventually(lambda: api.jobs(status="polling"))
    stands("evaluating")


def test_every_set_of_states_pages_and_counts_the_sessions_that_are_in_them(start, evaluator):
    chance = random.Random(1)

    def add_to_some(api, count, kind):
        # An early event moves its session within the list.
        names = chance.sample([f"s{number}" for number in range(70)], count)
        api.add(
            *(event(kind, chance.randrange(999), name, environment=chance.choice("xy")) for name in names)
        )

    api = start(evaluator_catch_up_secs=0)
    add_to_some(api, 60, "note")
    add_to_some(api, 35, "agent_end")
    api.evaluated(35)
    evaluator.on_post = pending(next_poll_secs=999)
    add_to_some(api, 20, "note")
    add_to_some(api, 8, "agent_end")
    eventually(lambda: len(api.jobs(status="polling")) == 8)
    api.stop()
    # The scheduler never looks at these.
    api = start("ingest", "query")
    add_to_some(api, 15, "note")
    add_to_some(api, 8, "agent_end")

    everything = api.sessions()
    states = sorted({row["evaluation_state"] for row in everything})
    assert states == ["evaluated", "evaluating", "open", "queued", "stale"]
    for wanted in (one for size in (1, 2, 4) for one in itertools.combinations(states, size)):
        for more in ({}, {"environment": "x", "status": "done"}):
            expected = [row for row in api.sessions(**more) if row["evaluation_state"] in wanted]
            assert api.sessions(evaluation_state=wanted, limit=6, **more) == expected
            counted = api.post("/v1/backfills", json={"evaluation_state": wanted, "dry_run": True, **more})
            assert counted.json()["total"] == len(expected)


@pytest.mark.parametrize("query", ["cursor=oops", "cursor=%C3%A9", "evaluated=yes", "evaluation_state=done"])
def test_a_bad_query_is_400(start, query):
    assert start("query").get(f"/v1/sessions?{query}").status_code == 400
