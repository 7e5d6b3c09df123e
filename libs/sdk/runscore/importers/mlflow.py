"""Reads MLflow's traces with their assessments, of versions 2 and 3, and the rows of its data frame."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from runscore.importers import exported_spans as spans
from runscore.importers.export_records import list_in_cell, object_in_cell
from runscore.importers.exported_scores import ExportedScore, optional_time
from runscore.importers.exported_spans import ExportedSpan
from runscore.importers.formats import Fields
from runscore.importers.trace_exports import TraceExport
from runscore_contracts.conversation.messages import first_present_value
from runscore_contracts.usage import read_usage

_OPERATIONS = {
    "AGENT": spans.AGENT,
    "LLM": spans.MODEL,
    "CHAT_MODEL": spans.MODEL,
    "TOOL": spans.TOOL,
    "RETRIEVER": spans.TOOL,
    "EMBEDDING": spans.EMBEDDING,
}
_OWN = "mlflow."
_ONLY_IN_INFO = frozenset(("trace_location", "trace_metadata", "request_metadata", "timestamp_ms"))
_VERDICTS = {"yes": True, "no": False}


def _is_its_record(record: Fields) -> bool:
    is_row = "trace" in record and not record.keys().isdisjoint(("trace_id", "request_id"))
    return is_row or not _ONLY_IN_INFO.isdisjoint(object_in_cell(record.get("info")))


def _read_record(record: Fields) -> Iterator[ExportedSpan | ExportedScore]:
    trace = record if "info" in record else object_in_cell(record["trace"])
    info, listed = trace["info"], trace["data"]["spans"]
    if not listed:
        raise KeyError("spans")
    metadata = first_present_value(info, "trace_metadata", "request_metadata") or {}
    stated = metadata | (info.get("tags") or {})
    own = {name: value for name, value in stated.items() if not name.startswith(_OWN)}
    facts = spans.run_attributes(
        stated.get("mlflow.trace.user"), stated.get("mlflow.source.git.commit"), [], own
    )
    read = [_read_span(one, facts, stated.get("mlflow.trace.session")) for one in listed]
    yield from read
    yield from _read_assessments(list_in_cell(info.get("assessments")), read[0].trace_id)


def _read_span(span: Fields, facts: Fields, session_id: str | None) -> ExportedSpan:
    stated = {name: _decoded_attribute(value) for name, value in (span.get("attributes") or {}).items()}
    operation, name = _OPERATIONS.get(str(stated.get("mlflow.spanType"))), span.get("name") or "span"
    given, returned = stated.get("mlflow.spanInputs"), stated.get("mlflow.spanOutputs")
    attributes = spans.step_attributes(operation, name, given, returned)
    if operation in (spans.MODEL, spans.EMBEDDING):
        attributes |= _model_attributes(stated, object_in_cell(given), object_in_cell(returned))
    others = {key: value for key, value in stated.items() if not key.startswith(_OWN) and key != "tools"}
    ids, status = span.get("context") or span, span.get("status") or {}
    has_failed = str(status.get("code") or span.get("status_code")).endswith("ERROR")
    parent_id = first_present_value(span, "parent_span_id", "parent_id")
    return ExportedSpan(
        trace_id=_id_in_hex(ids["trace_id"]),
        span_id=_id_in_hex(ids["span_id"]),
        parent_id=_id_in_hex(parent_id) if parent_id else None,
        name=name,
        start_ns=int(first_present_value(span, "start_time_unix_nano", "start_time") or 0),
        end_ns=int(first_present_value(span, "end_time_unix_nano", "end_time") or 0),
        attributes=others | {key: value for key, value in (attributes | facts).items() if value is not None},
        error=(status.get("message") or span.get("status_message") or "") if has_failed else None,
        events=list(_read_span_events(span.get("events") or [])),
        session_id=session_id or stated.get("session.id"),
    )


def _read_span_events(events: list[Fields]) -> Iterator[tuple[str, int, Fields]]:
    """MLflow's own events are left out, since a streamed reply has one for each chunk."""
    for event in events:
        if not event["name"].startswith(_OWN):
            at_ns = int(first_present_value(event, "time_unix_nano", "timestamp") or 0)
            yield event["name"], at_ns, object_in_cell(event.get("attributes"))


def _model_attributes(stated: Fields, request: Fields, response: Fields) -> Fields:
    """The provider's own counts win over MLflow's, which leave out reasoning."""
    usage = read_usage(object_in_cell(stated.get("mlflow.chat.tokenUsage")), is_cache_beside_input=False)
    usage |= read_usage(object_in_cell(first_present_value(response, "usage", "usage_metadata")))
    usage |= read_usage(object_in_cell(stated.get("mlflow.llm.cost")))
    parameters = (
        stated
        | object_in_cell(stated.get("metadata"))
        | object_in_cell(stated.get("invocation_params"))
        | request
    )
    model = stated.get("mlflow.llm.model") or first_present_value(
        parameters, "ls_model_name", "model", "model_name"
    )
    attributes = spans.model_attributes(
        model, first_present_value(parameters, "mlflow.llm.provider", "ls_provider"), usage
    )
    return attributes | {"gen_ai.tool.definitions": stated.get("mlflow.chat.tools") or request.get("tools")}


def _decoded_attribute(value: Any) -> Any:
    """MLflow keeps every attribute as JSON text."""
    with suppress(ValueError, TypeError):
        return json.loads(value, parse_constant=lambda _: None)
    return value


def _id_in_hex(written: str) -> str:
    """Versions have written ids in base64, in hex after `0x` or `tr-`, and in plain hex."""
    if written.endswith("="):
        return base64.b64decode(written).hex()
    return written.rpartition("/")[2].removeprefix("0x").removeprefix("tr-")


def _is_by_a_person(assessment: Fields) -> bool:
    return object_in_cell(assessment.get("source")).get("source_type") == "HUMAN"


def _read_assessments(assessments: list[Fields], trace_id: str) -> Iterator[ExportedScore]:
    """A judge's score that a person overrode is kept, since the two are what agreement compares."""
    overridden_by_people = {one.get("overrides") for one in assessments if _is_by_a_person(one)}
    for one in assessments:
        is_corrected_judge = one.get("assessment_id") in overridden_by_people and not _is_by_a_person(one)
        if not one.get("feedback") or (one.get("valid") is False and not is_corrected_judge):
            continue
        name, value = one.get("assessment_name") or one["name"], one["feedback"].get("value")
        parts = (
            {f"{name}.{key}": part for key, part in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        for key, part in parts.items():
            yield ExportedScore(
                key,
                _VERDICTS.get(part, part) if isinstance(part, str) else part,
                comment=one.get("rationale"),
                given_at=optional_time(first_present_value(one, "last_update_time", "create_time")),
                is_by_a_person=_is_by_a_person(one),
                author=object_in_cell(one.get("source")).get("source_id"),
                score_id=f"{one['assessment_id']}/{key}" if one.get("assessment_id") else None,
                trace_id=trace_id,
            )


EXPORT = TraceExport("MLflow", _is_its_record, _read_record)
