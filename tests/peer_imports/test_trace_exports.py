"""LangSmith, Phoenix and MLflow: the recordings, changed into the other forms that those tools write."""

import base64
import csv
import gzip
import json
import random
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest

from runscore.importers import export_records, langsmith, trace_exports
from tests.support.peer_imports import (
    RECORDED,
    formats_recognising,
    read_runs,
    read_session,
    write_json,
    write_lines,
)

RUNS_FILE = RECORDED / "langsmith" / "runs.jsonl"
FRAME_FILE = RECORDED / "phoenix-dataframe" / "spans.jsonl"
TRACE_FILE = RECORDED / "mlflow" / "trace-1.json"


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_as_pandas_does(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.mark.parametrize("chunk", [7, 1000, 2**20])
@pytest.mark.parametrize("indent", [None, 2])
def test_the_order_of_rows_and_the_layout_of_a_file_change_nothing(tmp_path, monkeypatch, chunk, indent):
    expected, runs = read_runs(RUNS_FILE), records_in(RUNS_FILE) * 2
    random.Random(chunk).shuffle(runs)
    monkeypatch.setattr(export_records, "_CHUNK_CHARACTERS", chunk)
    assert read_runs(write_json(tmp_path / "runs", runs, indent)) == expected


def test_bad_lines_are_named_without_their_words_and_cost_nothing_else(tmp_path):
    first, *rest = RUNS_FILE.read_text().splitlines()
    undated = json.dumps({"id": "x", "run_type": "llm", "inputs": "secret"})
    path = tmp_path / "runs"
    path.write_text("\n".join(['{"secret": "cut sh', first, '{"secret": ', "7", undated, *rest, '{"sec']))
    session = read_session(path)
    assert session.events == read_session(RUNS_FILE).events
    assert session.problems == [
        "line 1 is not whole JSON",
        "line 3 is not whole JSON",
        "record 4 on line 5 has no 'start_time'",
        "record 12 on line 13 is not whole JSON, and nothing after it was read",
    ]


def test_a_damaged_item_of_a_list_costs_no_other(tmp_path):
    path = write_json(
        tmp_path / "runs", [*records_in(RUNS_FILE)[:1], {"a": "BAD"}, *records_in(RUNS_FILE)[1:]]
    )
    path.write_text(path.read_text().replace('"BAD"', "oops"))
    session = read_session(path)
    assert (len(session.problems), session.events) == (1, read_session(RUNS_FILE).events)


def test_a_gzip_file_that_is_cut_short_is_named(tmp_path):
    path = tmp_path / "runs.gz"
    path.write_bytes(gzip.compress(RUNS_FILE.read_bytes())[:-20])
    assert "gzip data is damaged" in read_runs(path)[0].problems[0]


@pytest.mark.parametrize(
    "source",
    [RUNS_FILE, FRAME_FILE, TRACE_FILE, *RECORDED.glob("[ai]*/[t2]*.json")],
    ids=lambda path: path.parent.name,
)
def test_no_field_of_a_wrong_type_stops_an_import(tmp_path, source):
    (found,) = formats_recognising(source)
    chance = random.Random(1)
    for _ in range(40):
        records = records_in(source) if source.suffix == ".jsonl" else [json.loads(source.read_text())]
        for _ in range(8):
            holder = chance.choice(records)
            while True:
                key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
                if not (isinstance(holder[key], dict | list) and holder[key] and chance.random() < 0.9):
                    break
                holder = holder[key]
            if key != "samples":
                holder[key] = chance.choice([None, 7, -1.5, "x", "\ud800", [[]], {"a": None}, True, 10**30])
        runs = list(found.read_runs(write_lines(tmp_path / "export", records)))
        assert runs
        json.dumps([[run.events, run.resource_spans, run.labels] for run in runs], allow_nan=False)


def test_memory_does_not_grow_with_an_export_whose_traces_are_scattered(tmp_path, monkeypatch):
    monkeypatch.setattr(export_records, "_CHUNK_CHARACTERS", 2**16)
    monkeypatch.setattr(trace_exports, "_PART_BYTES", 2**16)
    run = records_in(RUNS_FILE)[2] | {"inputs": {"words": "word " * 4000}}
    rows = (run | {"id": f"run-{number}", "trace_id": f"trace-{number % 200}"} for number in range(600))
    path = write_lines(tmp_path / "runs", rows)
    tracemalloc.start()
    try:
        traces = sum(len(part.resource_spans) for part in langsmith.EXPORT.read_runs(path))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert traces == 200
    assert peak < path.stat().st_size / 8


def test_files_of_other_kinds_are_not_taken_for_exports(tmp_path):
    event = {"id": 1, "timestamp": 1, "session_id": "s", "agent_id": "a", "type": "tool_use", "trace_id": "t"}
    chat = {"id": "c", "timestamp": 1, "messages": [{"role": "user", "content": '"run_type": "llm"'}]}
    others = [write_lines(tmp_path / str(place), [one]) for place, one in enumerate([event, chat, [], 5])]
    others += [*RECORDED.glob("*/expected.json"), Path(__file__)]
    assert [path for path in others if formats_recognising(path)] == []


def test_langchains_own_shapes_and_the_servers_counts_are_read_from_nested_runs(tmp_path):
    def message(kind, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain", kind], "kwargs": {"type": kind, **fields}}

    def run(name, run_type, second, **fields):
        times = {"start_time": f"2026-03-01T10:00:0{second}", "end_time": f"2026-03-01T10:00:0{second}.5"}
        return {
            "id": name,
            "name": name,
            "run_type": run_type,
            "session_id": "the-project",
            **times,
            **fields,
        }

    failure = {"type": "tool", "content": "no such city", "tool_call_id": "c1", "status": "error"}
    children = [
        run("weather", "tool", 1, inputs={"input": "Atlantis"}, outputs={"output": failure}),
        run(
            "ChatAnthropic",
            "llm",
            2,
            inputs={"messages": [[message("human", content="How warm is Atlantis?")]]},
            outputs={"generations": [[{"text": "Unknown.", "message": message("ai", content="Unknown.")}]]},
            extra={"invocation_params": {"model": "claude-haiku-4-5"}},
            prompt_tokens=100,
            completion_tokens=5,
            prompt_token_details={"cache_read": 60},
            total_cost="0.002",
        ),
    ]
    stats = {"helpful": {"n": 2, "avg": 0.5}, "tone": {"n": 1, "avg": None, "values": {"dry": 1}}}
    root = run("bot", "chain", 0, child_runs=children, prompt_tokens=100, feedback_stats=stats, end_time=None)
    session = read_session(
        write_lines(
            tmp_path / "runs", [root | {"reference_example_id": "case-3", "tags": ["graph:step:1", "beta"]}]
        )
    )
    assert [session.start[name] for name in ("session_id", "agent_id", "task_id")] == ["bot", "bot", "case-3"]
    assert [session.total(unit) for unit in ("input_tokens", "cached_input_tokens", "cost_usd")] == [
        100,
        60,
        0.002,
    ]
    conversation = session.conversation
    assert (conversation.question, conversation.answer) == ("How warm is Atlantis?", "Unknown.")
    assert [(call.input, call.id, call.error) for call in conversation.tool_calls] == [
        ("Atlantis", "c1", "no such city")
    ]
    assert (session.start["tags"], session.events[-1]["type"]) == ({"beta": True}, "agent_end")
    assert session.results[0].scores == {"helpful": 0.5, "tone": "dry"}


def test_langsmiths_feedback_becomes_a_result_or_a_label_by_its_source(tmp_path):
    given = {"run_id": records_in(RUNS_FILE)[1]["id"], "key": "right", "created_at": "2027-01-05T00:00:00"}
    feedback = [
        given | {"id": "1", "score": 1, "feedback_source": {"type": "model"}, "session_id": "the-project"},
        given
        | {"id": "2", "score": 0, "comment": "No.", "feedback_source": {"type": "app", "user_name": "Ann"}},
    ]
    session = read_session(RUNS_FILE, write_lines(tmp_path / "feedback", feedback))
    (result,) = session.results
    assert (result.scores, result.completed_at) == ({"right": 1}, datetime(2027, 1, 5, tzinfo=UTC))
    assert [(one.key, one.value, one.author, one.comment) for one in session.labels] == [
        ("right", 0, "Ann", "No.")
    ]


def test_an_export_without_its_roots_is_stored_without_waiting_for_them(tmp_path):
    inner = [run for run in records_in(RUNS_FILE) if "parent_run_id" in run]
    session = read_session(write_lines(tmp_path / "runs", inner))
    assert (session.total("input_tokens"), session.start["user_id"]) == (5200, "user-7")
    assert len(session.of_type("agent_end")) == 2


def test_phoenixs_data_frame_reads_the_same_from_csv(tmp_path):
    session = read_session(write_as_pandas_does(tmp_path / "spans.csv", records_in(FRAME_FILE)))
    assert session.events == read_session(FRAME_FILE).events


def test_phoenixs_annotations_find_their_session_by_span_trace_or_session(tmp_path):
    span = records_in(FRAME_FILE)[0]
    annotations = [
        {
            "name": "right",
            "annotator_kind": "LLM",
            "span_id": span["context.span_id"],
            "result": {"score": 1},
        },
        {"name": "tone", "annotator_kind": "CODE", "session_id": "px-chat-1", "result": {"label": "dry"}},
        {"annotation_name": "right", "annotator_kind": "HUMAN", "trace_id": span["context.trace_id"]}
        | {"result.score": None, "result.label": "no", "result.explanation": "Too late."},
    ]
    session = read_session(FRAME_FILE, write_json(tmp_path / "annotations", annotations))
    assert [(one.evaluator, one.scores) for one in session.results] == [
        ("phoenix", {"right": 1, "tone": "dry"})
    ]
    assert [(one.value, one.comment, one.author) for one in session.labels] == [
        ("no", "Too late.", "phoenix")
    ]


def test_mlflows_second_version_and_its_data_frame_give_the_same_run(tmp_path):
    def in_hex(written):
        return written and f"0x{base64.b64decode(written).hex()}"

    trace = json.loads(TRACE_FILE.read_text())
    spans = [
        {
            "name": span["name"],
            "context": {"trace_id": in_hex(span["trace_id"]), "span_id": in_hex(span["span_id"])},
            "parent_id": in_hex(span["parent_span_id"]),
            "start_time": span["start_time_unix_nano"],
            "end_time": span["end_time_unix_nano"],
            "status_code": span["status"]["code"].removeprefix("STATUS_CODE_"),
            "status_message": span["status"]["message"],
            "attributes": span["attributes"],
            "events": [event | {"timestamp": event.pop("time_unix_nano")} for event in span["events"]],
        }
        for span in trace["data"]["spans"]
    ]
    older = {"info": {"request_metadata": trace["info"]["trace_metadata"]}, "data": {"spans": spans}}
    frame = write_as_pandas_does(
        tmp_path / "frame.csv", [{"trace_id": "tr-1", "trace": TRACE_FILE.read_text()}]
    )
    expected = read_session(TRACE_FILE).events
    assert (
        read_session(write_json(tmp_path / "older", older)).events == read_session(frame).events == expected
    )
    assert expected[0]["trace_id"] == trace["info"]["trace_id"].removeprefix("tr-")


def test_a_judges_assessment_that_a_person_overrode_stays_beside_the_label(tmp_path):
    trace = json.loads(TRACE_FILE.read_text())
    (judged,) = trace["info"]["assessments"]
    trace["info"]["assessments"] = [
        judged | {"feedback": {"value": "yes"}, "valid": False},
        judged
        | {"assessment_id": "a-2", "overrides": judged["assessment_id"], "feedback": {"value": "no"}}
        | {"source": {"source_type": "HUMAN", "source_id": "ann"}},
        judged | {"assessment_id": "a-3", "assessment_name": "withdrawn", "valid": False},
        judged | {"assessment_id": "a-4", "assessment_name": "crashed", "feedback": {"error": {}}},
        judged | {"assessment_id": "a-5", "feedback": None, "expectation": {"value": "12 days"}},
    ]
    session = read_session(write_json(tmp_path / "trace", trace))
    (result,) = session.results
    assert (result.scores, result.reasoning) == ({"correct": True}, {"correct": "It matches the order."})
    assert result.completed_at == datetime(2027, 1, 4, 13, 2, 50, 850000, tzinfo=UTC)
    assert [(label.key, label.value, label.author) for label in session.labels] == [("correct", False, "ann")]


def test_a_run_of_langsmiths_newer_api_has_its_cached_tokens_and_is_not_failed_by_a_pause(tmp_path):
    run = {"id": "call", "run_type": "LLM", "start_time": "2026-03-01T10:00:00Z", "thread_id": "chat"}
    run |= {"prompt_tokens": 100, "completion_tokens": 5, "prompt_token_details": {"raw": {"cache_read": 60}}}
    run |= {"status": "INTERRUPTED", "error": "GraphInterrupt()"}
    session = read_session(write_json(tmp_path / "page", {"items": [run], "next_cursor": None}))
    assert (session.start["session_id"], session.total("cached_input_tokens")) == ("chat", 60)
    assert not any("error" in event for event in session.events)


def test_an_export_is_recognised_though_its_first_text_is_longer_than_the_start_that_is_looked_at(tmp_path):
    row = {"trace_id": "tr-1", "trace": TRACE_FILE.read_text() + " " * 2**16}
    assert read_runs(write_lines(tmp_path / "frame", [row])) == read_runs(TRACE_FILE)
