"""Runs that take a turn, recorded on a scripted model.

They are of LangChain 1.7 with LangGraph 1.3 and the Anthropic client 2.25, under OpenInference, and Pydantic AI 2.85.
"""

from pathlib import Path

import pytest

from runscore.evaluator import EvalRequest

# The answer, the agents, and each tool call's error.
EXPECTED = {
    "anthropic-failed-tool": ("A has 42 units. B lookup failed.", ["svc"], [None, "DB timeout", None]),
    "langgraph-failed-tool": (
        "Paris 15 C, Oslo 12 C. Atlantis is unknown.",
        ["wx"],
        [None, "no such city", None],
    ),
    "langgraph-past-the-attribute-limit": ("All are 15 C or 18 C.", ["wx"], [None] * 25),
    "langgraph-router": ("It is 99 C in Paris.", ["researcher", "team"], [None]),
    "langgraph-structured": ('{"city": "Paris", "temp": 15}', ["wx"], [None]),
    "langgraph-sub-agents": ("Paris is warmer: 15 against 12.", ["boss", "france", "norway"], [None] * 4),
    "pydantic-ai-failed-turn": ("", ["chat"], []),
    "pydantic-ai-structured": ('{"vendor":"ACME","total":1234.5}', ["invoice"], ["use upper case", None]),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_answer_the_agents_and_the_failed_tools_are_found(start, name):
    api = start("ingest", "query")
    body = (Path(__file__).with_name("recorded_turns") / f"{name}.pb.gz").read_bytes()
    api.post(
        "/v1/traces",
        content=body,
        headers={"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"},
    )
    (session,) = api.sessions()
    run = EvalRequest(**api.export(session["session_id"]).json())
    conversation, agents = run.conversation, sorted(agent["agent_id"] for agent in session["agents"])
    assert (conversation.answer, agents, [call.error for call in conversation.tool_calls]) == EXPECTED[name]
    assert run.blind_spot is None
    assert not any("generations" in turn.text for turn in conversation.turns)
    if name == "pydantic-ai-failed-turn":
        assert conversation.turns[-1].text == "What is my balance?"
