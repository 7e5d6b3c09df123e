"""Reads Phoenix's spans and annotations, as its client lists them and as its data frames have them."""

from collections.abc import Iterator
from typing import Any

from runscore.importers.export_records import list_in_cell, object_in_cell, parsed_cell
from runscore.importers.exported_scores import ExportedScore, optional_time
from runscore.importers.exported_spans import ExportedSpan, nanoseconds
from runscore.importers.formats import Fields
from runscore.importers.trace_exports import TraceExport
from runscore_contracts.conversation.messages import first_present_value
from runscore_contracts.usage import parse_amount

_COLUMN, _METADATA = "attributes.", "metadata"
_TEXTS = ("input.value", "output.value")
_NUMBERS = ("llm.token_count.", "llm.cost.")
# OpenInference sends these as JSON text, which Phoenix parses.
_WHOLE_OBJECTS = (_METADATA, "parameters", "json_schema", "arguments", "variables", *_TEXTS)


def _is_its_record(record: Fields) -> bool:
    is_span = "span_kind" in record and not record.keys().isdisjoint(
        ("context", "parent_id", "context.span_id")
    )
    return is_span or "annotator_kind" in record


def _read_record(record: Fields) -> Iterator[ExportedSpan | ExportedScore]:
    yield _read_annotation(record) if "annotator_kind" in record else _read_span(record)


def _read_span(record: Fields) -> ExportedSpan:
    ids = dict(_flattened(object_in_cell(record.get("context")), "context.")) | record
    attributes = dict(_flattened(object_in_cell(record.get("attributes")) or _attributes_in_columns(record)))
    spread = [name for name in attributes if name.startswith(f"{_METADATA}.")]
    if spread:
        attributes[_METADATA] = {name.partition(".")[2]: attributes.pop(name) for name in spread}
    if record.get("span_kind") not in (None, "UNKNOWN"):
        attributes.setdefault("openinference.span.kind", record["span_kind"])
    events = list_in_cell(record.get("events"))
    return ExportedSpan(
        trace_id=ids["context.trace_id"],
        span_id=ids["context.span_id"],
        parent_id=record.get("parent_id"),
        name=record.get("name") or "span",
        start_ns=nanoseconds(record["start_time"]),
        end_ns=nanoseconds(record.get("end_time")),
        attributes=attributes,
        error=(record.get("status_message") or "") if record.get("status_code") == "ERROR" else None,
        events=[
            (one["name"], nanoseconds(one.get("timestamp")), dict(_flattened(one.get("attributes") or {})))
            for one in events
        ],
        session_id=first_present_value(attributes, "session.id", "gen_ai.conversation.id"),
    )


def _attributes_in_columns(row: Fields) -> Fields:
    cells = {name.removeprefix(_COLUMN): cell for name, cell in row.items() if name.startswith(_COLUMN)}
    return {
        name: cell
        if name in _TEXTS
        else parse_amount(cell)
        if name.startswith(_NUMBERS)
        else parsed_cell(cell)
        for name, cell in cells.items()
    }


def _flattened(nested: Fields, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Gives attributes the dotted names that they were sent with."""
    for key, value in nested.items():
        name = f"{prefix}{key}"
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            value = (
                value
                if name.endswith(_WHOLE_OBJECTS) or name.startswith("gen_ai.")
                else dict(enumerate(value))
            )
        if isinstance(value, dict) and not name.endswith(_WHOLE_OBJECTS):
            yield from _flattened(value, f"{name}.")
        elif value is not None:
            yield name, value


def _read_annotation(record: Fields) -> ExportedScore:
    columns = {name.removeprefix("result."): cell for name, cell in record.items()}
    result = object_in_cell(record.get("result")) or columns
    return ExportedScore(
        record.get("annotation_name") or record["name"],
        result.get("label") if result.get("score") is None else float(result["score"]),
        comment=result.get("explanation"),
        given_at=optional_time(first_present_value(record, "updated_at", "created_at")),
        is_by_a_person=record["annotator_kind"] == "HUMAN",
        author=record.get("user_id"),
        score_id=record.get("id"),
        session_id=record.get("session_id"),
        trace_id=record.get("trace_id"),
        span_id=first_present_value(record, "span_id", "context.span_id"),
    )


EXPORT = TraceExport("Phoenix", _is_its_record, _read_record)
