"""Writes another tracer's spans in OTLP's JSON, under the attribute names that the server reads."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from runscore.importers.formats import Fields
from runscore_contracts.conversation.messages import parsed_if_json, without_none_values
from runscore_contracts.times import EPOCH, parse_time

OPERATION = "gen_ai.operation.name"
AGENT, MODEL, TOOL, EMBEDDING = "invoke_agent", "chat", "execute_tool", "embeddings"
_WORKFLOW = "invoke_workflow"
_OTHER_KIND = "openinference.span.kind"
_WORDS = ("input.value", "output.value")
# LangChain adds these to the user's own tags and metadata.
_FRAMEWORKS_TAGS = (
    "ls_",
    "lc_",
    "langgraph_",
    "checkpoint_",
    "thread_id",
    "graph:step:",
    "seq:step:",
    "langsmith:",
)
_FAILED = 2
_HEX = re.compile(r"[0-9a-f]+")


@dataclass
class ExportedSpan:
    """The ids are the source's own."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int | None
    attributes: Fields
    error: str | None = None
    events: list[tuple[str, int, Fields]] = field(default_factory=list)
    """Each event is a name, a time and attributes."""
    session_id: str | None = None
    environment: str | None = None
    trace_name: str | None = None
    is_whole_trace: bool = False
    """This is no span of the source's, but its record of the trace as a whole."""

    def __post_init__(self) -> None:
        for name in ("trace_id", "span_id", "start_ns"):
            if not getattr(self, name):
                raise KeyError(name.replace("_ns", "_time"))
        if not all(0 <= time < 2**63 for time in (self.start_ns, self.end_ns or 0)):
            raise ValueError("a time is out of range")
        self.span_id, self.parent_id = str(self.span_id), str(self.parent_id or "") or None
        self.attributes = without_none_values(self.attributes)


def nanoseconds(time: object) -> int:
    """Returns 0 for a time that is not given."""
    return (parse_time(time) - EPOCH) // timedelta(microseconds=1) * 1000 if time else 0


def step_attributes(operation: str | None, name: str, given: Any, returned: Any) -> Fields:
    attributes = {OPERATION: operation, "input.value": given, "output.value": returned}
    if operation == AGENT:
        attributes["gen_ai.agent.name"] = name
    elif operation == TOOL:
        attributes |= {"gen_ai.tool.name": name, "output.value": _tool_output_as_traced_live(returned)}
    elif operation == MODEL and isinstance(request := parsed_if_json(given), dict):
        attributes["gen_ai.tool.definitions"] = request.get("tools") or None
    elif operation == EMBEDDING:
        del attributes["output.value"]
    return attributes


def _tool_output_as_traced_live(returned: Any) -> Any:
    """A tool of LangChain's returns a whole message, which the server reads in the wrapping that live traces have."""
    match parsed_if_json(returned):
        case ({"type": "tool", "content": _} as message) | {
            "lc": 1,
            "kwargs": {"tool_call_id": _} as message,
        }:
            return {"type": "tool", "data": message}
    return returned


def model_attributes(model: object, provider: object, usage: Fields) -> Fields:
    """`usage` is what `read_usage` returned."""
    counts = {f"gen_ai.usage.{unit}": amount for unit, amount in usage.items()}
    return {"gen_ai.request.model": model or None, "gen_ai.provider.name": provider or None, **counts}


def run_attributes(user: object, release: object, tags: list[Any], metadata: Fields) -> Fields:
    words = {word: True for word in tags if isinstance(word, str)}
    flat = {name: value for name, value in metadata.items() if isinstance(value, str | int | float)}
    own = {name: value for name, value in (words | flat).items() if not name.startswith(_FRAMEWORKS_TAGS)}
    return {"user.id": user or None, "runscore.release": release or None, "tag.tags": own or None}


def trace_as_resource_spans(spans: list[ExportedSpan], session_id: str) -> Fields:
    """`spans` must be those of one trace, in order of their starts."""
    environment = next((span.environment for span in spans if span.environment), None)
    resource = _otlp_attributes(without_none_values({"deployment.environment.name": environment}))
    written = [_otlp_span(span, session_id) for span in _under_one_root(spans)]
    return {"resource": {"attributes": resource}, "scopeSpans": [{"spans": written}]}


def _under_one_root(records: list[ExportedSpan]) -> list[ExportedSpan]:
    """The server waits for a trace's root, which an export may lack. A root is then made for it."""
    whole = next((record for record in records if record.is_whole_trace), None)
    spans = [record for record in records if not record.is_whole_trace]
    known = {span.span_id for span in spans}
    tops = [span for span in spans if span.parent_id not in known]
    roots = [span for span in tops if not span.parent_id] or tops
    is_named = whole or records[0].trace_name
    if len(roots) == 1 and not (is_named and roots[0].attributes.get(OPERATION, AGENT) != AGENT):
        root = roots[0]
        if whole:
            stated = {name: value for name, value in whole.attributes.items() if name not in _WORDS}
            root.attributes = whole.attributes | root.attributes | stated
    else:
        root = replace(whole or _stand_in_for_root(records[0]), start_ns=records[0].start_ns)
        spans = [root, *spans]
    for span in tops:
        span.parent_id = None if span is root else root.span_id
    if not root.attributes.keys() & {OPERATION, _OTHER_KIND}:
        root.attributes[OPERATION] = _WORKFLOW
    root.end_ns = root.end_ns or max(span.end_ns or span.start_ns for span in spans)
    return spans


def _stand_in_for_root(first: ExportedSpan) -> ExportedSpan:
    name = first.trace_name or "agent"
    return ExportedSpan(first.trace_id, f"root of {first.trace_id}", None, name, first.start_ns, None, {})


def _otlp_span(span: ExportedSpan, session_id: str) -> Fields:
    written: Fields = {
        "traceId": _hex_id(span.trace_id, 32),
        "spanId": _hex_id(span.span_id, 16),
        "name": str(span.name),
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns or span.start_ns),
        "attributes": _otlp_attributes(span.attributes | {"session.id": session_id}),
    }
    if span.parent_id:
        written["parentSpanId"] = _hex_id(span.parent_id, 16)
    if span.error is not None:
        written["status"] = {"code": _FAILED, "message": str(span.error)}
    if span.events:
        written["events"] = [
            {
                "name": str(name),
                "timeUnixNano": str(max(at_ns, 0)),
                "attributes": _otlp_attributes(attributes),
            }
            for name, at_ns, attributes in span.events
        ]
    return written


def _hex_id(source_id: object, digits: int) -> str:
    """An id that is OTLP's own stays as it is, so that a trace that also came live is the same trace."""
    text = str(source_id).replace("-", "")
    if len(text) == digits and _HEX.fullmatch(text) and text.strip("0"):
        return text
    return hashlib.sha256(str(source_id).encode(errors="replace")).hexdigest()[:digits]


def _otlp_attributes(attributes: Fields) -> list[Fields]:
    return [{"key": str(name), "value": _otlp_value(value)} for name, value in attributes.items()]


def _otlp_value(value: Any) -> Fields:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int() if abs(value) < 2**63:
            return {"intValue": str(value)}
        case float() if abs(value) < float("inf"):
            return {"doubleValue": value}
    return {"stringValue": json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)}
