"""Reads LangSmith's runs and feedback."""

from collections.abc import Iterator
from typing import Any

from runscore.importers import exported_spans as spans
from runscore.importers.export_records import list_in_cell, object_in_cell, parsed_cell
from runscore.importers.exported_scores import ExportedScore, optional_time
from runscore.importers.exported_spans import ExportedSpan, nanoseconds
from runscore.importers.formats import Fields
from runscore.importers.trace_exports import TraceExport
from runscore_contracts.conversation.messages import first_present_value
from runscore_contracts.usage import COST, parse_amount, read_usage

_OPERATIONS = {
    "llm": spans.MODEL,
    "chat_model": spans.MODEL,
    "tool": spans.TOOL,
    "retriever": spans.TOOL,
    "embedding": spans.EMBEDDING,
}
# A run's own `session_id` is its project. These keys of its metadata name its thread.
_THREAD_KEYS = ("session_id", "thread_id", "conversation_id")
_NOT_TAGS = ("LANGSMITH_", "LANGCHAIN_", "user_id", *_THREAD_KEYS)
_COUNTS = (
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    "prompt_token_details",
    "completion_token_details",
)


def _is_feedback(record: Fields) -> bool:
    return {"key", "run_id"} <= record.keys() and not record.keys().isdisjoint(("score", "value"))


def _is_its_record(record: Fields) -> bool:
    return "run_type" in record or "dotted_order" in record or _is_feedback(record)


def _read_record(record: Fields) -> Iterator[ExportedSpan | ExportedScore | Fields]:
    if _is_feedback(record):
        yield _read_feedback(record)
        return
    span = _read_run(record)
    yield span
    for key, stats in object_in_cell(record.get("feedback_stats")).items():
        counts = object_in_cell(stats.get("values"))
        value = (
            max(counts, key=counts.__getitem__, default=None) if stats.get("avg") is None else stats["avg"]
        )
        yield ExportedScore(key, value, is_summary=True, trace_id=span.trace_id, span_id=span.span_id)
    for child in list_in_cell(record.get("child_runs")):
        yield child | {"trace_id": span.trace_id, "parent_run_id": span.span_id}


def _read_run(run: Fields) -> ExportedSpan:
    run_id, name = run.get("run_id") or run["id"], run.get("name") or "run"
    extra = object_in_cell(run.get("extra"))
    metadata = object_in_cell(
        extra.get("metadata") or first_present_value(run, "metadata", "custom_metadata")
    )
    # Each step of the dotted order is a time, a Z and a run's id, from the root down.
    line = [step.partition("Z")[2] for step in (run.get("dotted_order") or "").split(".") if step]
    ancestors = line[:-1] or list_in_cell(run.get("parent_run_ids"))
    parent_id = run.get("parent_run_id") or (ancestors[-1] if ancestors else None)
    operation = _OPERATIONS.get(str(run["run_type"]).lower())
    if not operation and metadata.get("lc_agent_name") == name:
        operation = spans.AGENT
    given, returned = parsed_cell(run.get("inputs")), parsed_cell(run.get("outputs"))
    attributes = spans.step_attributes(operation, name, _bare_input(given), _bare_output(returned))
    if operation in (spans.MODEL, spans.EMBEDDING):
        parameters = object_in_cell(extra.get("invocation_params"))
        asked = object_in_cell(given) | parameters
        model = metadata.get("ls_model_name") or first_present_value(asked, "model", "model_name")
        usage = _read_run_usage(run, metadata, object_in_cell(returned))
        attributes |= spans.model_attributes(model, metadata.get("ls_provider"), usage)
        attributes["gen_ai.tool.definitions"] = asked.get("tools") or None
    own = {key: value for key, value in metadata.items() if not key.startswith(_NOT_TAGS)}
    release = own.pop("revision_id", None)
    attributes |= spans.run_attributes(metadata.get("user_id"), release, list_in_cell(run.get("tags")), own)
    # A graph that waits for a person ends with an exception, and has not failed.
    is_paused = str(run.get("status")).lower() == "interrupted"
    return ExportedSpan(
        trace_id=run.get("trace_id") or (ancestors[0] if ancestors else parent_id or run_id),
        span_id=run_id,
        parent_id=parent_id,
        name=name,
        start_ns=nanoseconds(run["start_time"]),
        end_ns=nanoseconds(run.get("end_time")),
        attributes=attributes | {"runscore.task_id": run.get("reference_example_id")},
        error=None if is_paused else run.get("error") or None,
        session_id=first_present_value(metadata, *_THREAD_KEYS) or run.get("thread_id"),
        environment=metadata.get("environment"),
    )


def _bare_input(given: Any) -> Any:
    """A run's inputs are always an object, so LangSmith wraps any other value."""
    match given:
        case {"input": only} | {"prompts": [only]} if len(given) == 1:
            return only
    return given


def _bare_output(returned: Any) -> Any:
    match returned:
        case {"output": only} | {"documents": only} if len(returned) == 1:
            return only
        case {"generations": [[{"text": text} as first, *_]]} if not first.get("message"):
            return text
    return returned


def _read_run_usage(run: Fields, metadata: Fields, returned: Fields) -> Fields:
    """The client's own counts come first, since only a run that has been through the server has the others."""
    reply: Fields = {}
    match returned:
        case {"generations": [[{"message": dict(message)}, *_]] | [{"message": dict(message)}, *_]}:
            reply = message.get("kwargs", message)
    candidates = (
        metadata.get("usage_metadata"),
        returned.get("usage_metadata"),
        reply.get("usage_metadata"),
        returned.get("usage"),
        object_in_cell(returned.get("llm_output")).get("token_usage"),
        {name: object_in_cell(run.get(name)).get("raw") or parsed_cell(run.get(name)) for name in _COUNTS},
        run.get("token_usage"),
    )
    readings = (read_usage(object_in_cell(counts), is_cache_beside_input=False) for counts in candidates)
    usage = next((reading for reading in readings if any(reading.values())), {})
    cost = parse_amount(run.get("total_cost") or object_in_cell(run.get("costs")).get("total_cost"))
    return usage | ({COST: cost} if cost else {})


def _read_feedback(feedback: Fields) -> ExportedScore:
    source, score = object_in_cell(feedback.get("feedback_source")), feedback.get("score")
    if isinstance(score, str):
        score = {"true": True, "false": False}[score.lower()] if score.isalpha() else float(score)
    return ExportedScore(
        feedback["key"],
        feedback.get("value") if score is None else score,
        comment=feedback.get("comment"),
        given_at=optional_time(first_present_value(feedback, "modified_at", "created_at")),
        is_by_a_person=source.get("type") == "app",
        author=first_present_value(source, "user_name", "user_id"),
        score_id=feedback.get("id"),
        session_id=feedback.get("feedback_thread_id"),
        trace_id=feedback.get("trace_id"),
        span_id=feedback["run_id"],
    )


EXPORT = TraceExport("LangSmith", _is_its_record, _read_record)
