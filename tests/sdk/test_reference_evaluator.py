import gzip
import json
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runscore.evaluator import AgentEvent, EvalRequest
from runscore.reference_evaluator import config, evaluate
from tests.support.api import START, event, shared
from tests.support.simulated import RUNS
from tests.support.strategies import json_values

END = event("agent_end")


def judged(*payloads, agent_id="bot"):
    events = [
        AgentEvent(id=at, ts=START, event_type=one["type"], payload=one) for at, one in enumerate(payloads, 1)
    ]
    return evaluate(
        EvalRequest(session_id="s1", agent_id=agent_id, environment="dev", started_at=START, events=events)
    )


def says(content):
    return event("model_response", content=content)


def call(argument, **result):
    use = event("tool_use", tool_name="find", tool_call_id="same", input=argument)
    return [use, event("tool_result", tool_call_id="same", **result)] if result else [use]


def test_an_empty_session_is_unhelpful_and_has_nothing_else_to_judge():
    for result in (judged(), judged(event("agent_start"), says(None))):
        assert result.scores == {"helpfulness": 0, "tool_efficiency": None, "factuality": None}
        assert list(result.reasoning) == list(result.scores)
    assert config().inactivity_timeout_secs > 0


@pytest.mark.parametrize(
    ("events", "score", "reason"),
    [
        ([says([{"type": "text", "text": "Done."}]), END], 1, "Answered at event 1"),
        ([says("Done.")], 0.6, "stopped at event 1 without ending"),
        ([says("Done."), event("agent_end", outcome="failed")], 0.6, "ended in failure at event 2"),
        ([says("Sorry, I can't do that."), END], 0.7, 'event 1, gives up: "I can\'t"'),
        ([*call(1, error="boom"), says("Done."), END], 0.8, "after the error at event 2"),
        ([says("Done."), says("I cannot.") | {"agent_id": "helper"}, END], 1, "Answered at event 1"),
    ],
)
def test_helpfulness_points_at_what_went_wrong(events, score, reason):
    result = judged(*events)
    assert result.scores["helpfulness"] == score
    assert reason in result.reasoning["helpfulness"]


def test_tool_efficiency_pairs_reused_ids_and_does_not_count_a_retry_as_a_repeat():
    result = judged(*call("a", error="busy"), *call("a", output=1), *call("a", output=1), *call("b"))
    assert result.scores["tool_efficiency"] == 0.25
    assert result.reasoning["tool_efficiency"] == (
        "Useful tool calls: 1 of 4. Failed: event 1. Repeated an earlier call: event 5. Got no result: event 7."
    )


def test_factuality_finds_figures_that_the_agent_was_never_given():
    echo = event("model_request", messages=[{"role": "assistant", "content": "It takes 45 days."}])
    result = judged(*call(1, output={"paid": 1250.5}), echo, says("1. You paid $1,250.50. It takes 45 days."))
    assert result.scores["factuality"] == 0.5
    assert "Not found: 45 (event 4)" in result.reasoning["factuality"]


@given(
    st.lists(
        st.builds(
            lambda kind, fields: event(kind) | fields,
            st.sampled_from(["model_request", "model_response", "tool_use", "tool_result", "agent_end"]),
            st.dictionaries(
                st.sampled_from(["content", "messages", "input", "tool_call_id", "summary"]), json_values
            ),
        ),
        max_size=5,
    )
)
def test_fields_of_any_type_give_scores_in_range(events):
    assert all(score is None or 0 <= score <= 1 for score in judged(*events).scores.values())


def test_every_simulated_run_gets_the_scores_that_its_steps_deserve():
    for run in RUNS:
        result = judged(*run.events, agent_id=run.agent_id)
        calls = sum(one["type"] == "tool_use" for one in run.events)
        useful = calls - run.failed_calls - run.unanswered_calls
        assert result.scores["tool_efficiency"] == round(useful / calls, 2)
        assert ("Got no result" in result.reasoning["tool_efficiency"]) == bool(run.unanswered_calls)
        assert (result.scores["helpfulness"] > 0.6, result.scores["factuality"]) == (bool(run.reward), 1)
    assert any(run.unanswered_calls for run in RUNS)


def test_every_real_run_gets_scores():
    sessions = defaultdict(list)
    for line in gzip.decompress(shared("runs/benchmark-runs.ndjson.gz").read_bytes()).splitlines():
        sessions[json.loads(line)["session_id"]].append(json.loads(line))
    results = [judged(*events, agent_id=events[0]["agent_id"]) for events in sessions.values()]
    assert all(result.scores["helpfulness"] > 0 for result in results)
    assert sum("Got no result" in result.reasoning["tool_efficiency"] for result in results) == 1
