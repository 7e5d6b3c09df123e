"""What real frameworks sent, on a scripted model: `recorded`, and the folder `shared` beside the repository."""

import base64
import json
import random
import re
from pathlib import Path

import pytest

from runscore import reference_evaluator
from runscore.judge.transcript import transcript_text_for_judge
from runscore_contracts.evaluator import EvalRequest
from tests.support.api import ADMIN_KEY, Api, eventually, session_path, shared

STACKS = [
    "anthropic-openinference",
    "anthropic-openllmetry",
    "chat-openai-agents",
    "chat-traceloop",
    "google-adk-logs",
    "google-adk-spans",
    "langfuse-python",
    "langgraph-traceloop",
    "openai-agents-handoff",
    "openai-client-logs",
    "openai-responses",
    "strands",
    "vercel-ai-6",
]
OURS = {
    name: Path(__file__).with_name("recorded") / name
    for name in ("agent-framework", "agno", "autogen", "llamaindex", "semantic-kernel")
}
FERRY = {"question": "When is the ferry?", "answer": "It leaves at nine.", "model_calls": 1}
FERRY |= {"input_tokens": 40, "output_tokens": 9}
TIMETABLE = {"tool": "timetable", "tool_input": "north", "tool_output": "departure 09:00"}


def post(api, file, path=None):
    kind = "application/json" if file.suffix == ".json" else "application/x-protobuf"
    path = path or ("/v1/logs" if "-logs" in file.name else "/v1/traces")
    return api.post(path, content=file.read_bytes(), headers={"Content-Type": kind})


def assert_told_rightly(api, expected):
    (session,) = eventually(api.sessions)
    run = EvalRequest.model_validate(api.read(session_path(session["session_id"], "/export")))

    def payloads(event_type):
        return [one.payload for one in run.events if one.event_type == event_type]

    assert (session["wordless_calls"], session["cut_spans"]) == (0, 0)
    requests, responses = payloads("model_request"), payloads("model_response")
    found = {
        **session,
        "agent": session["agent_id"],
        "user": session["user_id"],
        "model_calls": len(responses),
    }
    for name in expected.keys() & found.keys():
        assert (name, found[name]) == (name, expected[name])
    assert any(expected["question"] in json.dumps(one["messages"]) for one in requests)
    assert expected["answer"] in responses[-1]["content"]
    assert "THINKING" not in responses[-1]["content"]
    assert expected["answer"] in run.conversation.answer
    said = [turn.text for turn in run.conversation.turns if turn.role != "system"]
    assert (
        sum(expected["answer"] in text for text in said),
        sum(expected["question"] in text for text in said),
    ) == (1, 1)
    assert reference_evaluator.helpfulness(run).score == 1
    if "tool" in expected:
        uses, results = (
            [one for one in payloads(event_type) if one["tool_name"] == expected["tool"]]
            for event_type in ("tool_use", "tool_result")
        )
        asked = [
            call
            for one in responses
            for call in one.get("tool_calls", [])
            if call["name"] == expected["tool"]
        ]
        assert len(uses) == len(results) == max(len(asked), 1)
        assert expected["tool_input"] in json.dumps(uses[0]["input"])
        assert expected["tool_output"] in json.dumps(results[0]["output"])
    assert [agent["agent_id"] for agent in session["agents"] if "orkflow" in agent["agent_id"]] == []
    with Api(api.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        assert expected["answer"] in browser.get(f"/sessions/{session['session_id']}").text


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
@pytest.mark.parametrize("stack", [*STACKS, *OURS])
def test_each_stack_is_one_run_with_its_words_its_tools_and_its_tokens(start, stack, order):
    folder = OURS.get(stack) or shared(f"traces/{stack}")
    api = start("ingest", "query", otlp_join_secs=60)
    for file in sorted(folder.glob("0*"))[::order] * 2:
        assert post(api, file).status_code == 200
    assert_told_rightly(api, json.loads((folder / "expected.json").read_text()))


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("google-adk", {"session_id": "r02", **TIMETABLE}),
        ("openllmetry", {"session_id": "r04", "agent": "ferry", **TIMETABLE}),
        ("two-instrumentors-siblings", {"session_id": "r07a"}),
    ],
)
def test_awkward_traces(start, name, more):
    api = start("ingest", "query")
    post(api, shared(f"inputs/otlp/{name}.otlp.json"))
    assert_told_rightly(api, FERRY | more)


def test_an_image_is_a_label_to_the_judge_and_on_the_page_and_costs_no_word(start):
    api, image = start("ingest", "query"), base64.b64encode(random.Random(1).randbytes(150_000)).decode()
    body = shared("inputs/otlp/image.otlp.json").read_text().replace("@IMAGE@", image)
    api.post("/v1/traces", content=body, headers={"Content-Type": "application/json"})
    assert_told_rightly(api, FERRY | {"session_id": "r14"})
    with Api(api.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        page = browser.get("/sessions/r14").text
    judges, is_shortened = transcript_text_for_judge(EvalRequest(**api.export("r14").json()), 60_000)
    for text in (page, judges):
        assert (text.count("[image/png, 150 KB]"), image[:50] in text, is_shortened) == (2, False, False)
        assert all(
            words in text for words in ("When is the ferry?", "Which day?", "with a wheelchair", "at nine")
        )


def test_the_page_of_a_real_research_run_has_its_search_and_its_sub_agents_report(start):
    api = start("ingest", "query")
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    api.post(
        "/v1/traces", content=shared("runs/smol-deep-research-agent.otlp.pb.gz").read_bytes(), headers=headers
    )
    with Api(api.url, None) as browser:
        browser.post("/sign-in", data={"key": ADMIN_KEY})
        page = browser.get(session_path(api.sessions()[0]["session_id"]).removeprefix("/v1")).text
    assert re.findall(r'<b>calls</b><pre><bdi class="title">(\w+)</bdi> \S', page) == [
        "web_search",
        "final_answer",
    ]


def test_a_missing_span_splits_no_run(start):
    api = start("ingest", "query")
    post(api, shared("inputs/otlp/filtered-link.otlp.json"))
    assert [(row["session_id"], row["agent_id"]) for row in api.sessions()] == [("r08a", "gateway")]


def test_dropped_attributes_are_named_and_the_answer_is_found_elsewhere(start):
    api = start("ingest", "query")
    assert (
        b"OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in post(api, shared("inputs/otlp/attributes-dropped.pb")).content
    )
    (response,) = (row["payload"] for row in api.events(event_type="model_response"))
    assert (response["content"], response["attributes_dropped"]) == ("ANSWER: order 7 has shipped", 51)


def test_send_stores_both_runs_of_a_collectors_file(start, commands):
    api, file = start("ingest", "query"), shared("inputs/otlp/collector-file.otlp.jsonl")
    assert commands.run("send", file, runscore_url=api.url, runscore_key=ADMIN_KEY).returncode == 0
    assert len(api.sessions()) == 2
