"""A run with output tokens and no words is not graded, and the advice says why. The runs are simulated."""

import json

import pytest

from runscore import reference_evaluator
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.missing_content import NO_WORDS, NO_WORDS_IN_EVENTS, unread_text_names

NOON = "2026-03-01T12:00:00Z"
PROSE = "The pier is ten minutes away."
TOKENS = {"output_tokens": 9}
TRACED = {**TOKENS, "trace_id": "ab"}
CALLS_A_TOOL = {**TRACED, "tool_calls": [{"id": "c1", "name": "route"}]}


def run_with(*responses, **end):
    payloads = [("model_response", one) for one in responses] + [("agent_end", end)]
    events = [
        {"id": number, "ts": NOON, "event_type": kind, "payload": payload}
        for number, (kind, payload) in enumerate(payloads, 1)
    ]
    return EvalRequest(
        session_id="s1", agent_id="bot", environment="dev", started_at=NOON, ended_at=NOON, events=events
    )


def blind_spot(*responses, **end):
    return run_with(*responses, **end).blind_spot


@pytest.mark.parametrize(
    ("responses", "gap"),
    [
        ([TOKENS], NO_WORDS_IN_EVENTS),
        ([{"usage": {"completion_tokens": 9}, "content": None}], NO_WORDS_IN_EVENTS),
        ([TRACED], NO_WORDS),
        ([CALLS_A_TOOL, TRACED], NO_WORDS),
        ([{**TRACED, "content": "The pier", "purpose": "title"}, TRACED], NO_WORDS),
        ([CALLS_A_TOOL], None),
        ([TOKENS, {**TOKENS, "content": PROSE}], None),
        ([{**TOKENS, "content": ""}], None),
        ([{**TOKENS, "reasoning_tokens": 9}], None),
        ([{"input_tokens": 9}], None),
    ],
)
def test_a_run_is_blind_only_if_the_model_spoke_and_none_of_its_text_came(responses, gap):
    assert blind_spot(*responses) == gap


def test_the_reference_evaluator_does_not_score_such_events_as_a_failure_to_answer():
    score, reasoning = reference_evaluator.helpfulness(run_with(TOKENS))
    assert (score, NO_WORDS_IN_EVENTS.cure in reasoning) == (None, True)


def test_a_summary_is_enough_to_grade():
    assert blind_spot(TOKENS, summary=PROSE) is None


def test_the_advice_names_what_could_not_be_read_and_never_quotes_it():
    traced = blind_spot({**TRACED, "attributes": {"acme.Reply": PROSE}}).advice
    assert ("in acme.Reply. The capture of content is on" in traced, PROSE in traced) == (True, False)
    assert "in text. Give each model_response its `content`" in blind_spot({**TOKENS, "text": PROSE}).advice


def test_prose_is_told_from_what_is_sent_with_the_capture_off_too():
    attributes = {
        "acme.turns.0.text": PROSE,
        "acme.request": json.dumps({"history": [{"said": "桟橋までは歩いて十分ほどかかります"}]}),
        "acme.options": json.dumps({"temperature": 0, "tools": [{"description": PROSE}]}),
        "gen_ai.agent.description": PROSE,
        "gen_ai.response.id": "chatcmpl-" + "a1" * 40,
        "user_agent.original": "Mozilla 5 like Gecko on Linux",
    }
    payload = {"agent_id": PROSE, "attributes": attributes, "span_events": [{"name": PROSE, "chunk": PROSE}]}
    assert unread_text_names(payload) == {"acme.turns.*.text", "acme.request", "chunk"}
