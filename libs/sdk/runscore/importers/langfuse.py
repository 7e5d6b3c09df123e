"""Reads Langfuse's traces, observations and scores, as its pages, its API and its blob storage export them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from runscore.importers import exported_spans as spans
from runscore.importers.export_records import list_in_cell, object_in_cell
from runscore.importers.exported_scores import ExportedScore, optional_time
from runscore.importers.exported_spans import ExportedSpan, nanoseconds
from runscore.importers.formats import Fields
from runscore.importers.trace_exports import TraceExport
from runscore_contracts.conversation.messages import first_present_value
from runscore_contracts.usage import COST, parse_amount, read_usage

_OPERATIONS = {
    "AGENT": spans.AGENT,
    "GENERATION": spans.MODEL,
    "TOOL": spans.TOOL,
    "RETRIEVER": spans.TOOL,
    "EMBEDDING": spans.EMBEDDING,
}
_ONLY_IN_TRACES = frozenset(("bookmarked", "html_path", "observations", "project_id", "public", "release"))
_LISTS_THAT_ARE_NOT_SCORES = frozenset(
    """tags trace_tags comments observations scores input output metadata metadata_names metadata_values
    model_parameters tool_calls tool_call_names tool_definitions""".split()  # noqa: SIM905
)
_TRACERS_METADATA = ("attributes", "resourceAttributes", "scope.")
_TRUE_TEXTS = ("1", "1.0", "true")


@lru_cache(maxsize=1024)
def _in_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _is_observation(names: Fields) -> bool:
    return {"id", "trace_id", "type", "start_time"} <= names.keys()


def _is_score(names: Fields) -> bool:
    return {"name", "source"} <= names.keys() and not names.keys().isdisjoint(("data_type", "observation_id"))


def _is_trace(names: Fields) -> bool:
    has_words = {"name", "input"} <= names.keys()
    return {"id", "timestamp"} <= names.keys() and (has_words or not _ONLY_IN_TRACES.isdisjoint(names))


def _is_its_record(record: Fields) -> bool:
    record = object_in_cell(record.get("trace")) or next(iter(_objects_in(record, "observations")), record)
    names = dict.fromkeys(map(_in_snake_case, record))
    is_our_own_event = "agent_id" in names
    return not is_our_own_event and (_is_observation(names) or _is_score(names) or _is_trace(names))


def _objects_in(record: Fields, name: str) -> list[Fields]:
    """The API's list of traces has ids in place of these objects."""
    return [one for one in list_in_cell(record.get(name)) if isinstance(one, dict)]


def _read_record(record: Fields) -> Iterator[ExportedSpan | ExportedScore | Fields]:
    if str(record.get("id")).startswith('"'):
        # The pages' CSV has JSON in every cell.
        record = {name: _decoded_json(cell) for name, cell in record.items()}
    row = {_in_snake_case(name): None if value == "" else value for name, value in record.items()}
    if _is_score(row):
        yield from _read_score(row)
        return
    if "id" in row or not row.keys() & {"trace", "observations"}:
        span = _read_observation(row) if "start_time" in row or "trace_id" in row else _read_trace(row)
        yield span
        yield from _scores_in_columns(record, span)
    whole = [trace] if (trace := object_in_cell(row.get("trace"))) else []
    yield from (*whole, *_objects_in(row, "observations"), *_objects_in(row, "scores"))


def _decoded_json(cell: Any) -> Any:
    with suppress(ValueError, TypeError):
        return json.loads(cell)
    return cell


def _words(value: Any) -> Any:
    """Langfuse stores text as JSON, and some exports leave it so."""
    return _decoded_json(value) if isinstance(value, str) and value.startswith('"') else value


def _run_attributes(row: Fields) -> Fields:
    tags = list_in_cell(first_present_value(row, "tags", "trace_tags"))
    metadata = object_in_cell(row.get("metadata"))
    # Langfuse files a span's own attributes under its metadata.
    own = {name: value for name, value in metadata.items() if not name.startswith(_TRACERS_METADATA)}
    return spans.run_attributes(row.get("user_id"), row.get("release"), tags, own)


def _environment(row: Fields) -> str | None:
    return None if row.get("environment") == "default" else row.get("environment")


def _read_trace(row: Fields) -> ExportedSpan:
    name = row.get("name") or "agent"
    words = spans.step_attributes(None, name, _words(row.get("input")), _words(row.get("output")))
    return ExportedSpan(
        trace_id=row["id"],
        span_id=f"root of {row['id']}",
        parent_id=None,
        name=name,
        start_ns=nanoseconds(row["timestamp"]),
        end_ns=None,
        attributes=words | _run_attributes(row),
        session_id=row.get("session_id"),
        environment=_environment(row),
        is_whole_trace=True,
    )


def _read_observation(row: Fields) -> ExportedSpan:
    operation, name = _OPERATIONS.get(str(row.get("type")).upper()), row.get("name") or "span"
    attributes = spans.step_attributes(operation, name, _words(row.get("input")), _words(row.get("output")))
    if operation in (spans.MODEL, spans.EMBEDDING):
        model = first_present_value(row, "model", "provided_model_name")
        provider = object_in_cell(row.get("metadata")).get("ls_provider")
        attributes |= spans.model_attributes(model, provider, _read_observation_usage(row))
    return ExportedSpan(
        trace_id=row["trace_id"],
        span_id=row["id"],
        parent_id=row.get("parent_observation_id"),
        name=name,
        start_ns=nanoseconds(row["start_time"]),
        end_ns=nanoseconds(row.get("end_time")),
        attributes=attributes | _run_attributes(row),
        error=(row.get("status_message") or "") if row.get("level") == "ERROR" else None,
        session_id=row.get("session_id"),
        environment=_environment(row),
        trace_name=row.get("trace_name"),
    )


def _read_observation_usage(row: Fields) -> Fields:
    older = object_in_cell(row.get("usage")) or {
        "input": first_present_value(row, "prompt_tokens", "input_usage"),
        "output": first_present_value(row, "completion_tokens", "output_usage"),
    }
    is_in_tokens = (older.get("unit") or row.get("unit") or "TOKENS") == "TOKENS"
    counts = object_in_cell(row.get("usage_details")) or (older if is_in_tokens else {})
    usage = read_usage(counts)
    cost = object_in_cell(row.get("cost_details")).get("total")
    cost = parse_amount(cost or first_present_value(row, "total_cost", "calculated_total_cost"))
    # Langfuse writes zeros where it was told nothing.
    return (usage if any(usage.values()) else {}) | ({COST: cost} if cost else {})


def _read_score(row: Fields) -> Iterator[ExportedScore]:
    value = row.get("value")
    match row.get("data_type"):
        case "CORRECTION":
            return
        case "BOOLEAN":
            value = None if value is None else str(value).lower() in _TRUE_TEXTS
        case "CATEGORICAL" | "TEXT":
            value = row.get("string_value") or value
        case _:
            value = None if value is None else float(value)
    subject = object_in_cell(row.get("subject"))
    ids = {f"{subject.get('kind')}_id": subject.get("id")}
    trace_id = (
        row.get("trace_id") or ids.get("trace_id") or first_present_value(subject, "traceId", "trace_id")
    )
    yield ExportedScore(
        row["name"],
        value,
        comment=row.get("comment"),
        given_at=optional_time(first_present_value(row, "timestamp", "created_at")),
        is_by_a_person=row["source"] == "ANNOTATION",
        author=first_present_value(row, "author_user_id", "author_user_name"),
        score_id=row.get("id"),
        session_id=row.get("session_id") or ids.get("session_id"),
        trace_id=trace_id,
        span_id=row.get("observation_id") or ids.get("observation_id"),
    )


def _scores_in_columns(record: Fields, span: ExportedSpan) -> Iterator[ExportedScore]:
    """A table that is exported from the pages has a column for each score's name, with a list of its values."""
    for name, cell in record.items():
        if _in_snake_case(name) not in _LISTS_THAT_ARE_NOT_SCORES:
            for index, value in enumerate(list_in_cell(cell)):
                score_id = f"{span.trace_id}/{span.span_id}/{name}/{index}"
                value = {"True": True, "False": False}.get(value, value) if isinstance(value, str) else value
                yield ExportedScore(name, value, is_summary=True, score_id=score_id, trace_id=span.trace_id)


EXPORT = TraceExport("Langfuse", _is_its_record, _read_record)
