"""Files that the other tools wrote while a small agent ran on a scripted model."""

import json

import pytest

from tests.support.peer_imports import RECORDED, read_runs, read_sessions

FOLDERS = ["atif", "inspect-eval", "inspect-json", "langsmith", "mlflow", "phoenix", "phoenix-dataframe"]


def files_in(folder):
    return sorted(path for path in (RECORDED / folder).iterdir() if path.name != "expected.json")


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_recorded_file_gives_its_expected_session(folder):
    expected = json.loads((RECORDED / folder / "expected.json").read_text())
    ((session_id, session),) = read_sessions(*files_in(folder)).items()
    assert (session_id, session.problems) == (expected["session_id"], [])
    assert session.start["agent_id"] == expected.get("agent", session.start["agent_id"])
    assert session.start.get("user_id") == expected.get("user")
    assert len(session.of_type("model_response")) == expected["model_calls"]
    for name in ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_tokens"):
        assert session.total(name) == expected[name], name
    assert expected["question"] in json.dumps(session.of_type("model_request")[0]["messages"])
    assert expected["answer"] in session.of_type("model_response")[-1]["content"]
    assert len(session.of_type("tool_use")) == len(session.of_type("tool_result")) == expected["tool_calls"]

    conversation = session.conversation
    questions = [turn.text for turn in conversation.turns if turn.role == "user"]
    assert (questions[0], len(questions)) == (expected["question"], expected["turns"])
    assert conversation.answer == expected["answer"]
    failed, worked = conversation.tool_calls
    assert failed.name == worked.name == expected["tool"]
    assert failed.error
    assert expected["failed_tool_input"] in str(failed.input)
    assert not worked.error
    assert expected["tool_input"] in str(worked.input)
    assert expected["tool_output"] in str(worked.output)


@pytest.mark.parametrize("folder", FOLDERS)
def test_reading_again_gives_the_same_lines(folder):
    assert repr(read_runs(*files_in(folder))) == repr(read_runs(*reversed(files_in(folder))))
