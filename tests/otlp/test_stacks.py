"""Each stack's recording gives the outcome that is stated beside it. The models were scripted."""

import json
from pathlib import Path

import pytest

from runscore_contracts.evaluator import EvalRequest
from tests.otlp.test_recordings import post
from tests.support.api import ROOT, eventually, shared
from tests.support.replaying import (
    differences_from_expected,
    events_in_exports,
    read_export,
    session_and_run,
)

SAMPLES = ROOT / "tests/samples/usage"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
SHARED = ["codex", "gemini-cli", "langsmith", "livekit", "mastra", "mlflow", "opencode"]
OURS = {folder.name: folder for folder in sorted(Path(__file__).with_name("recorded").iterdir())}


def replay(*files):
    return session_and_run(events_in_exports(map(read_export, files)))


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("stack", [*SHARED, *OURS])
def test_a_recording_is_one_session_with_its_words_its_tools_and_its_tokens(stack):
    folder = OURS.get(stack) or shared(f"traces/{stack}")
    session, run = replay(*sorted(folder.glob("0*")))
    assert differences_from_expected({"wordless_calls": 0} | expected_in(folder), session, run) == {}
    if stack in OURS:
        assert [call.id[:5] for call in run.conversation.tool_calls] == ["call_"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("cost-")])
def test_a_sample_has_no_invented_or_lost_call(name):
    assert differences_from_expected(EXPECTED[name], *replay(SAMPLES / name)) == {}


@pytest.mark.parametrize(
    ("stack", "release"), [("gemini-cli", None), ("mastra", None), ("strands", None), ("codex", "0.177.4")]
)
def test_the_version_of_node_or_of_a_library_is_no_release(stack, release):
    session, _ = replay(*sorted(shared(f"traces/{stack}").glob("0*")))
    assert session["release"] == release


def test_an_agent_whose_every_step_is_a_trace_ends_once_for_each_turn():
    _, run = replay(*sorted(shared("traces/gemini-cli").glob("0*")))
    bounds = [one.event_type for one in run.events if one.event_type.startswith("agent_")]
    assert bounds == ["agent_start", "agent_end"] * 2
    assert run.conversation.question == "Where is order 4821?"


@pytest.mark.parametrize("order", [1, -1], ids=["in order", "reversed"])
@pytest.mark.parametrize("stack", ["codex", "gemini-cli", "livekit"])
def test_the_exports_of_one_run_meet_in_either_order(start, stack, order):
    api, folder = start("ingest", "query", otlp_join_secs=1.5), shared(f"traces/{stack}")
    expected = expected_in(folder)
    for file in sorted(folder.glob("0*"))[::order] * 2:
        assert post(api, file).status_code == 200
    eventually(lambda: [row["input_tokens"] for row in api.sessions()] == [expected["input_tokens"]])
    run = EvalRequest(**api.export(expected["session_id"]).json())
    assert differences_from_expected(expected, api.sessions()[0], run) == {}
