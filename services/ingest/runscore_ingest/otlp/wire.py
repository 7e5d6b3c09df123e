"""Reads an OTLP export request, in protobuf or in JSON, into plain spans."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.message import DecodeError, Message
from msgspec import Struct
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from runscore_contracts import jsontext
from runscore_contracts.limits import MAX_EVENT_BYTES, describe_size
from runscore_domain.errors import BadInputError
from runscore_ingest.otlp.vocabularies import gemini_cli

_OTHER_FORMATS = {"batches": ", as an export of Tempo does", "data": ", as an export of Jaeger does"}

_ID_FIELDS = {"traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id"}
_PARENT_IS_REMOTE = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_FAILED = trace_pb2.Status.STATUS_CODE_ERROR

_ExportRequest = TypeVar("_ExportRequest", bound=Message)


class Span(Struct, gc=False, omit_defaults=True):
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    resource: dict[str, Any]
    parent_is_remote: bool = False
    failure: str | None = None
    """If the span's status is an error, this is the status's message, which may be empty."""
    events: list[dict[str, Any]] = []
    attributes_dropped: int = 0
    scope_name: str = ""
    is_log: bool = False
    """A log about a call is held as a span of its own, whose parent is the span that it was written in."""
    own_trace_id: str | None = None
    """This is set if the span is held under another id than its trace's, where a log will meet it."""

    @property
    def is_of_mcp(self) -> bool:
        return "mcp.method.name" in self.attributes

    @property
    def is_root(self) -> bool:
        return not self.parent_id or self.parent_is_remote


@dataclass
class OtlpExport:
    traces: dict[str, dict[str, Span]] = field(default_factory=dict)
    rejected: int = 0
    first_reason: str = ""
    has_cut_spans: bool = False

    def record_rejection(self, reason: str) -> None:
        self.rejected += 1
        self.first_reason = self.first_reason or reason


def read_traces_export(body: bytes, *, is_json: bool) -> OtlpExport:
    # Spans are measured only in a large body, because protobuf writes a span out again to tell its size.
    export, may_be_large = OtlpExport(), len(body) > MAX_EVENT_BYTES // 2
    for of_resource in decode_export_request(body, ExportTraceServiceRequest, is_json=is_json).resource_spans:
        resource = read_attributes(of_resource.resource.attributes)
        scoped = ((one.scope.name, span) for one in of_resource.scope_spans for span in one.spans)
        for scope_name, span in scoped:
            if reason := _reason_to_reject(span, may_be_large):
                export.record_rejection(reason)
            else:
                export.has_cut_spans |= bool(span.dropped_attributes_count)
                read, held_under = _span_from_protobuf(span, resource), span.trace_id.hex()
                read.scope_name = scope_name
                if not read.parent_id and (meeting_id := gemini_cli.meeting_id_for_span(read.attributes)):
                    read.own_trace_id, held_under = held_under, meeting_id
                export.traces.setdefault(held_under, {})[read.span_id] = read
    return export


def decode_export_request(body: bytes, kind: type[_ExportRequest], *, is_json: bool) -> _ExportRequest:
    try:
        return _export_request_from_json(body, kind) if is_json else kind.FromString(body)
    except (DecodeError, json_format.Error, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BadInputError(f"the body is not an OTLP {kind.__name__} ({str(error)[:200]})") from None


def _export_request_from_json(body: bytes, kind: type[_ExportRequest]) -> _ExportRequest:
    """Ids are rewritten, because OTLP writes them in hex where protobuf's own JSON has base64."""

    def rewrite_ids(fields: dict[str, Any]) -> dict[str, Any]:
        for name in fields.keys() & _ID_FIELDS:
            try:
                fields[name] = base64.b64encode(bytes.fromhex(fields[name] or "")).decode()
            except (ValueError, TypeError):
                # This value has a length that no id has, so that only its own span is rejected.
                fields[name] = "AQ=="
        return fields

    fields = json.loads(jsontext.repaired_json(body.decode("utf-8-sig")), object_hook=rewrite_ids)
    if not isinstance(fields, dict):
        raise ValueError("it is not a JSON object")
    (only,) = kind.DESCRIPTOR.fields
    if fields and not fields.keys() & {only.name, only.json_name}:
        key = next(iter(fields))
        raise ValueError(f"it has `{key[:40]}`{_OTHER_FORMATS.get(key, '')}, and no `{only.json_name}`")
    return json_format.ParseDict(fields, kind(), ignore_unknown_fields=True)


def _reason_to_reject(span: trace_pb2.Span, may_be_large: bool) -> str | None:
    trace_id, span_id = span.trace_id, span.span_id
    ids_fit = len(trace_id) == 16 and len(span_id) == 8 and len(span.parent_span_id) in (0, 8)
    if not (ids_fit and any(trace_id) and any(span_id)):
        return "a trace id is 16 bytes and a span id 8, in hex in JSON, and neither is all zeros"
    if not span.start_time_unix_nano:
        return "a span has no start time"
    if may_be_large and span.ByteSize() > MAX_EVENT_BYTES:
        return f"a span is over the limit of {describe_size(MAX_EVENT_BYTES)}"
    return None


def _span_from_protobuf(span: trace_pb2.Span, resource: dict[str, Any]) -> Span:
    parent_id, start_ns = span.parent_span_id, span.start_time_unix_nano
    read = Span(
        span.span_id.hex(),
        parent_id.hex() if any(parent_id) else "",
        span.name,
        start_ns,
        max(span.end_time_unix_nano, start_ns),
        read_attributes(span.attributes),
        resource,
        attributes_dropped=span.dropped_attributes_count,
    )
    # An MCP server's span begins no run, so it waits for its caller like any child.
    read.parent_is_remote = bool(span.flags & _PARENT_IS_REMOTE) and not read.is_of_mcp
    if span.HasField("status") and span.status.code == _FAILED:
        read.failure = span.status.message
    if events := span.events:
        read.events = [{**read_attributes(event.attributes), "name": event.name} for event in events]
    return read


def read_attributes(pairs: RepeatedCompositeFieldContainer[KeyValue]) -> dict[str, Any]:
    # The slice makes a list, because protobuf's own container ends each loop by raising an error, which takes longer.
    return {pair.key: pair.value.string_value or read_otlp_value(pair.value) for pair in pairs[:]}


def read_otlp_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [read_otlp_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return read_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case kind:
            return getattr(value, kind)
