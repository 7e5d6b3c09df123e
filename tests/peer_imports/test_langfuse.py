"""The files here are made by hand, after the models of Langfuse's SDK and the columns of its exports."""

import csv
import gzip
import json
import re
from datetime import UTC, datetime

import pytest

from tests.support.api import ADMIN_KEY
from tests.support.docs import blocks, run_shell
from tests.support.peer_imports import read_runs, read_session, read_sessions, write_json, write_lines

TRACE = {
    "id": "trace-1",
    "timestamp": "2026-03-01T10:00:00.000Z",
    "name": "support",
    "input": "Where is order 4821?",
    "output": "In 12 days.",
    "sessionId": "chat-1",
    "userId": "user-7",
    "release": "1.4.0",
    "tags": ["beta"],
    "metadata": {"plan": "pro"},
    "environment": "prod",
}
TOOL = {
    "id": "tool-1",
    "traceId": "trace-1",
    "parentObservationId": None,
    "type": "TOOL",
    "name": "find_order",
    "startTime": "2026-03-01T10:00:01.000Z",
    "endTime": "2026-03-01T10:00:02.000Z",
    "input": {"order_id": "4821"},
    "output": None,
    "level": "ERROR",
    "statusMessage": "the database is away",
    "model": None,
    "usageDetails": {},
    "costDetails": {},
}
CALL = TOOL | {
    "id": "call-1",
    "type": "GENERATION",
    "name": "answer",
    "startTime": "2026-03-01T10:00:03.000Z",
    "endTime": "2026-03-01T10:00:04.000Z",
    "input": [{"role": "user", "content": "Where is order 4821?"}],
    "output": "In 12 days.",
    "level": "DEFAULT",
    "statusMessage": None,
    "model": "gpt-4o-mini",
    "usageDetails": {
        "input": 200,
        "input_cached_tokens": 800,
        "output": 22,
        "output_reasoning_tokens": 8,
        "total": 1030,
    },
    "costDetails": {"input": 0.001, "output": 0.002, "total": 0.003},
}
JUDGED = {
    "id": "score-1",
    "traceId": "trace-1",
    "observationId": None,
    "name": "helpful",
    "source": "EVAL",
    "dataType": "NUMERIC",
    "value": 0.75,
    "stringValue": None,
    "comment": "It gives the days.",
    "authorUserId": None,
    "timestamp": "2026-03-02T09:00:00.000Z",
}
MARKED = JUDGED | {
    "id": "score-2",
    "name": "correct",
    "source": "ANNOTATION",
    "dataType": "BOOLEAN",
    "value": 0,
    "stringValue": "False",
    "comment": None,
    "authorUserId": "ann",
}
TABLES = {"traces": [TRACE], "observations": [CALL, TOOL], "scores": [JUDGED, MARKED]}


def as_in_blob_storage(row):
    names = {name: re.sub("([A-Z])", r"_\1", name).lower() for name in row} | {"model": "provided_model_name"}
    stored = {names[name]: value for name, value in row.items()}
    for name in stored.keys() & {"input", "output"}:
        stored[name] = stored[name] and json.dumps(stored[name])
    for name in stored.keys() & {"timestamp", "start_time", "end_time"}:
        stored[name] = stored[name].replace("T", " ").replace("Z", "000")
    return stored


def write_csv(path, rows, cell_text):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(rows[0]), *(map(cell_text, row.values()) for row in rows)])
    return path


def plain_cell(value):
    return json.dumps(value) if isinstance(value, dict | list) else value


def whole_trace_from_api(folder):
    return [
        write_json(folder / "trace.json", TRACE | {"observations": [CALL, TOOL], "scores": [JUDGED, MARKED]})
    ]


def trace_downloaded_from_its_page(folder):
    whole = {"trace": TRACE | {"scores": [JUDGED, MARKED]}, "observations": [CALL, TOOL]}
    return [write_json(folder / "trace.json", whole)]


def pages_of_api(folder):
    tables = TABLES | {"traces": [TRACE | {"observations": ["call-1", "tool-1"], "scores": ["score-1"]}]}
    return [write_json(folder / name, {"data": rows, "meta": {"page": 1}}) for name, rows in tables.items()]


def tables_as_json(folder):
    tables = TABLES | {"traces": [TRACE | {"helpful": [0.75], "correct": ["False"]}]}
    return [write_json(folder / name, rows, indent=None) for name, rows in tables.items()]


def tables_as_csv_of_json(folder):
    def cell_text(value):
        return json.dumps("" if value is None else value)

    return [write_csv(folder / name, rows, cell_text) for name, rows in TABLES.items()]


def blobs_as_gzipped_lines(folder):
    paths = [
        write_lines(folder / name / "1.jsonl.gz", map(as_in_blob_storage, rows))
        for name, rows in TABLES.items()
    ]
    for path in paths:
        path.write_bytes(gzip.compress(path.read_bytes()))
    return paths


def blobs_as_csv(folder):
    return [
        write_csv(folder / name, [*map(as_in_blob_storage, rows)], plain_cell)
        for name, rows in TABLES.items()
    ]


def enriched_observations(folder):
    facts = {
        name: TRACE[name] for name in ("sessionId", "userId", "release", "tags", "metadata", "environment")
    }
    rows = [as_in_blob_storage(row | facts | {"traceName": "support"}) for row in (CALL, TOOL)]
    subject = {"kind": "observation", "id": "call-1", "traceId": "trace-1"}
    scores = [
        {
            name: value
            for name, value in score.items()
            if name not in ("traceId", "observationId", "stringValue")
        }
        | {"subject": subject}
        for score in (JUDGED, MARKED | {"value": False})
    ]
    return [write_lines(folder / "observations", rows), write_lines(folder / "scores", scores)]


@pytest.mark.parametrize(
    "write_export",
    [
        whole_trace_from_api,
        trace_downloaded_from_its_page,
        pages_of_api,
        tables_as_json,
        tables_as_csv_of_json,
        blobs_as_gzipped_lines,
        blobs_as_csv,
        enriched_observations,
    ],
)
def test_each_form_of_export_gives_the_same_session(tmp_path, write_export):
    session = read_session(*write_export(tmp_path))
    assert session.problems == []
    names = ("session_id", "agent_id", "user_id", "release", "environment", "tags")
    start = ["chat-1", "support", "user-7", "1.4.0", "prod", {"beta": True, "plan": "pro"}]
    assert [session.start[name] for name in names] == start
    units = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_tokens", "cost_usd")
    assert [session.total(unit) for unit in units] == [1000, 800, 30, 8, 0.003]
    conversation = session.conversation
    assert (conversation.question, conversation.answer) == ("Where is order 4821?", "In 12 days.")
    (call,) = conversation.tool_calls
    assert (call.name, call.input, call.error) == ("find_order", {"order_id": "4821"}, "the database is away")
    (result,) = session.results
    assert (result.evaluator, result.scores) == ("langfuse", {"helpful": 0.75})
    assert result.reasoning == {"helpful": "It gives the days."}
    assert result.completed_at == datetime(2026, 3, 2, 9, tzinfo=UTC)
    (label,) = session.labels
    assert (label.session_id, label.key, label.author) == ("chat-1", "correct", "ann")
    assert label.value is False


def test_a_table_of_traces_alone_gives_their_words_and_the_scores_in_their_columns(tmp_path):
    rows = [TRACE | {"sessionId": None, "helpful": [0.5, 1], "tone": ["warm"], "unused": None}]
    session = read_session(write_csv(tmp_path / "traces.csv", rows, plain_cell))
    assert session.start["session_id"] == "trace-1"
    assert (session.conversation.question, session.conversation.answer) == (TRACE["input"], TRACE["output"])
    assert session.results[0].scores == {"helpful": 0.75, "tone": "warm"}


def test_a_trace_and_its_one_root_observation_are_one_agent(tmp_path):
    root = TOOL | {"id": "root", "type": "SPAN", "name": "support", "level": "DEFAULT", "input": None}
    rows = [TRACE, root, CALL | {"parentObservationId": "root"}]
    session = read_session(write_lines(tmp_path / "export", rows))
    assert [event["type"] for event in session.events if event["type"] in ("agent_start", "span")] == [
        "agent_start"
    ]
    assert (session.start["goal"], session.start["user_id"]) == (TRACE["input"], "user-7")


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"usage": {"input": 10, "output": 5, "total": 15, "unit": "TOKENS"}}, 10),
        ({"promptTokens": 10, "completionTokens": 5}, 10),
        ({"usage": {"input": 10, "output": 5, "total": 15, "unit": "CHARACTERS"}}, None),
        ({"usage": {"input": 0, "output": 0, "total": 0}}, None),
    ],
)
def test_older_usage_is_read_only_where_it_counts_tokens(tmp_path, usage, tokens):
    call = CALL | {"usageDetails": None, "costDetails": None, "calculatedTotalCost": 0.5} | usage
    (response,) = read_session(write_lines(tmp_path / "export", [call])).of_type("model_response")
    assert (response.get("input_tokens"), response["cost_usd"]) == (tokens, 0.5)


def test_the_scores_of_a_sessions_turns_become_one_result_with_every_key(tmp_path):
    second = TRACE | {"id": "trace-2", "timestamp": "2026-03-01T10:05:00Z"}
    later = JUDGED | {
        "id": "score-3",
        "traceId": "trace-2",
        "value": 0.25,
        "timestamp": "2026-03-03T00:00:00Z",
    }
    of_session = JUDGED | {"id": "score-4", "traceId": None, "sessionId": "chat-1", "name": "tone"}
    of_session |= {"dataType": "CATEGORICAL", "value": 0, "stringValue": "warm"}
    rows = [later, second, of_session, JUDGED, JUDGED, TRACE]
    (result,) = read_session(write_lines(tmp_path / "export", rows)).results
    assert result.scores == {"helpful": 0.5, "tone": "warm"}
    assert result.completed_at == datetime(2026, 3, 3, tzinfo=UTC)


def test_a_bad_observation_costs_nothing_else_of_its_trace(tmp_path):
    trace = TRACE | {"observations": [TOOL | {"startTime": "a secret"}, CALL], "scores": [JUDGED]}
    session = read_session(write_lines(tmp_path / "export", [trace]))
    assert session.problems == ["part 1 of line 1 has a field that cannot be read (ValueError)"]
    assert (session.total("input_tokens"), len(session.results)) == (1000, 1)


def test_a_score_whose_trace_is_absent_is_named(tmp_path):
    path = write_lines(tmp_path / "scores", [JUDGED])
    assert read_sessions(path) == {}
    (run,) = read_runs(path)
    assert run.problems == ["line 1 scores a trace that is not there; import it along with its trace"]


def test_the_docs_commands_store_a_blob_export_with_its_result_and_label_once(start, commands, tmp_path):
    api = start("ingest", "query")
    blobs_as_gzipped_lines(tmp_path / "export")
    script = blocks("docs/how-to/importing.md", "sh")[0]
    environment = commands.environment({"runscore_url": api.url, "runscore_key": ADMIN_KEY})
    for _ in range(2):
        assert "Imported 1 session as history." in run_shell(script, tmp_path, environment)
        (session,), (result,), (label,) = api.sessions(), api.evaluations(), api.walk("/v1/labels", "labels")
        assert (session["session_id"], session["cost_usd"], session["event_count"]) == ("chat-1", 0.003, 6)
        assert (result["evaluator"], result["scores"]) == ("langfuse", {"helpful": 0.75})
        assert result["completed_at"].startswith("2026-03-02T09:00:00")
        assert (label["key"], label["value"], label["author"]) == ("correct", False, "ann")
