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
            "input_tokens": 2**32 - 2,
            "output_tokens": 5,
            "started_at": "2026-03-01T10:00:00Z",
            "ended_at": "2026-03-01T10:00:05Z",
            "last_event_at": "2026-03-01T10:00:09Z",
            "first_event_id": 2,
            "last_event_id": 3,
            "evaluation_state": "queued",
            "latest_evaluation": None,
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


@pytest.mark.parametrize("query", ["cursor=oops", "cursor=%C3%A9", "evaluated=yes", "evaluation_state=done"])
def test_a_bad_query_is_400(start, query):
    assert start("query").get(f"/v1/sessions?{query}").status_code == 400
