"""The recorded log, changed into the other forms that Inspect writes."""

import copy
import json
import zipfile

import pytest

from runscore.importers.formats import UnreadableFileError
from tests.support.peer_imports import RECORDED, read_runs, read_session, read_sessions, write_json

(JSON_FILE,) = (RECORDED / "inspect-json").glob("2*.json")
(EVAL_FILE,) = (RECORDED / "inspect-eval").glob("*.eval")


@pytest.fixture
def log():
    return json.loads(JSON_FILE.read_text())


@pytest.fixture
def sample(log):
    return log["samples"][0]


def events_of_kind(sample, kind):
    return [event for event in sample["events"] if event["event"] == kind]


def write_zip(path, log, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in {"_journal/start.json": {"eval": log["eval"]}, **entries}.items():
            archive.writestr(name, value if isinstance(value, str) else json.dumps(value))
    return path


def test_both_kinds_of_log_give_the_same_lines_and_the_grade_as_a_number():
    assert read_runs(EVAL_FILE) == read_runs(JSON_FILE)
    session = read_session(EVAL_FILE)
    assert "attachment://" not in json.dumps(session.events)
    assert [(one.evaluator, one.scores, one.completed_at) for one in session.results] == [
        ("inspect", {"includes": 1}, None)
    ]


def test_the_epochs_of_a_sample_are_trials_of_one_task(tmp_path, log, sample):
    del sample["uuid"]
    log["samples"] += [sample | {"epoch": 2, "error": {"message": "The sandbox died."}, "scores": None}]
    first, second = read_sessions(write_json(tmp_path / "log", log)).values()
    assert [(one.start["task_id"], one.start["trial"]) for one in (first, second)] == [
        ("order-4821", 1),
        ("order-4821", 2),
    ]
    assert (second.events[-1]["outcome"], second.events[-1]["error"]) == ("error", "The sandbox died.")


def test_a_sample_in_chunks_with_pooled_messages_gives_the_same_lines(tmp_path, log, sample):
    ((digest, text),) = sample.pop("attachments").items()
    calls = events_of_kind(sample, "model")
    pool = calls[-1]["input"]
    for call in calls:
        call["input_refs"], call["input"] = [[0, len(call["input"])]], []
    events, folder = sample.pop("events"), "samples/order-4821_epoch_1"
    entries = {
        f"{folder}/sample.json": sample,
        f"{folder}/messages/0.json": json.dumps(pool).replace(digest, "0"),
        f"{folder}/events/10.json": events[10:],
        f"{folder}/events/2.json": events[2:10],
        f"{folder}/events/0.json": events[:2],
        f"{folder}/events/stats.json": {},
        f"{folder}/attachments/0.json": [text],
    }
    assert read_runs(write_zip(tmp_path / "log.eval", log, entries)) == read_runs(JSON_FILE)


def test_a_damaged_sample_is_named_and_costs_no_other(tmp_path, log, sample):
    entries = {"samples/a_epoch_1.json": "{", "samples/b_epoch_1.json": {}, "samples/c_epoch_1.json": sample}
    session = read_session(write_zip(tmp_path / "log.eval", log, entries))
    assert session.problems == ["samples/a_epoch_1.json is damaged", "samples/b_epoch_1.json has no 'id'"]
    assert session.total("input_tokens") == 3600


def test_a_log_that_is_cut_short_says_so(tmp_path):
    (tmp_path / "log.eval").write_bytes(EVAL_FILE.read_bytes()[:3000])
    with pytest.raises(UnreadableFileError, match="still being written"):
        read_runs(tmp_path / "log.eval")


@pytest.mark.parametrize("marked_by", ["origin", "span", "step"])
def test_a_graders_model_call_is_no_part_of_the_run(tmp_path, log, sample, marked_by):
    grading = events_of_kind(sample, "model")[0] | {"origin": None, "span_id": None}
    sample["events"] += {
        "origin": [grading | {"origin": "scorer"}],
        "span": [grading | {"span_id": events_of_kind(sample, "score")[0]["span_id"]}],
        "step": [{"event": "step", "type": "scorer", "action": "begin"}, grading],
    }[marked_by]
    assert read_runs(write_json(tmp_path / "log", log)) == read_runs(JSON_FILE)


def test_an_agent_within_a_tool_and_a_compaction_cost_tokens_but_do_not_answer(tmp_path, log, sample):
    call = copy.deepcopy(events_of_kind(sample, "model")[-1]) | {"timestamp": sample["completed_at"]}
    call["completed"], call["output"]["choices"][0]["message"]["content"] = None, "Not the answer."
    at = {"timestamp": call["timestamp"]}
    sample["events"] += [
        {"event": "span_begin", "id": "t", "type": "tool", "name": "ask", **at},
        {"event": "span_begin", "id": "a", "parent_id": "t", "type": "agent", "name": "researcher", **at},
        call | {"span_id": "a", "uuid": "1"},
        {"event": "span_end", "id": "a", **at},
        call | {"origin": "compaction", "uuid": "2"},
    ]
    session = read_session(write_json(tmp_path / "log", log))
    starts = [(event["agent_id"], event.get("parent_id")) for event in session.of_type("agent_start")]
    assert starts == [("orders", None), ("researcher", "orders"), ("compaction", "orders")]
    assert session.total("input_tokens") == 3600 + 2 * 1400
    assert session.conversation.answer == "Order 4821 arrives in 12 days."


def test_a_reply_from_the_cache_costs_nothing(tmp_path, log, sample):
    events_of_kind(sample, "model")[0]["cache"] = "read"
    assert read_session(write_json(tmp_path / "log", log)).total("input_tokens") == 2600


def test_a_sample_without_events_is_read_from_its_messages(tmp_path, log, sample):
    del sample["events"]
    session = read_session(write_json(tmp_path / "log", log))
    assert session.conversation.answer == "Order 4821 arrives in 12 days."
    assert [call.error for call in session.conversation.tool_calls] == ["no such order: #4821x", None]
    assert session.total("input_tokens") == 3600


def test_a_persons_edit_of_a_score_is_a_label_beside_the_scorers_own(tmp_path, log, sample):
    edit = {
        "value": "I",
        "provenance": {"author": "ann", "reason": "Wrong.", "timestamp": "2027-02-01T00:00:00Z"},
    }
    sample["scores"] = {
        "includes": {"value": "I", "history": [{"value": "C"}, edit]},
        "rubric": {"value": {"tone": "P", "length": "3", "kind": "refund", "unscored": float("nan")}},
    }
    session = read_session(write_json(tmp_path / "log", log))
    expected = {"includes": 1, "rubric.tone": 0.5, "rubric.length": 3, "rubric.kind": "refund"}
    assert session.results[0].scores == expected
    assert [(one.key, one.value, one.author, one.comment) for one in session.labels] == [
        ("includes", 0, "ann", "Wrong.")
    ]
