"""Reads the messages out of an OTLP logs export. Every other log is discarded."""

import hashlib
from collections import Counter

import msgspec
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from runscore_contracts.conversation.messages import parsed_if_json
from runscore_contracts.limits import MAX_EVENT_BYTES, describe_size
from runscore_ingest.otlp import wire
from runscore_ingest.otlp.vocabularies import genai
from runscore_ingest.otlp.wire import OtlpExport, Span

_KEY_PREFIX = "log-"


def is_log_key(key: str) -> bool:
    return key.startswith(_KEY_PREFIX)


def read_logs_export(body: bytes, *, is_json: bool) -> OtlpExport:
    """Each log is held under a key of its own, as a span that has only its span's id and one event."""
    export, seen = OtlpExport(), Counter[bytes]()
    request = wire.decode_export_request(body, ExportLogsServiceRequest, is_json=is_json)
    for of_resource in request.resource_logs:
        resource = wire.read_attributes(of_resource.resource.attributes)
        records = (record for of_scope in of_resource.scope_logs for record in of_scope.log_records)
        for number, record in enumerate(records):
            fields = wire.read_attributes(record.attributes)
            said = parsed_if_json(wire.read_otlp_value(record.body))
            name = record.event_name or fields.get("event.name")
            event = {**fields, **(said if isinstance(said, dict) else {}), "name": str(name)}
            if not genai.has_message_content(event):
                continue
            at_ns = record.time_unix_nano or record.observed_time_unix_nano
            if not (len(record.trace_id) == 16 and len(record.span_id) == 8 and at_ns):
                reason = "a log with messages needs a time, and the ids of its trace and its span"
                export.record_rejection(reason)
            elif record.ByteSize() > MAX_EVENT_BYTES:
                export.record_rejection(f"a log is over the limit of {describe_size(MAX_EVENT_BYTES)}")
            else:
                span_id = record.span_id.hex()
                content = msgspec.json.encode([span_id, at_ns, event])
                digest = hashlib.blake2b(content, digest_size=12).digest()
                seen[digest] += 1
                key = f"{_KEY_PREFIX}{digest.hex()}-{seen[digest]}"
                # The name orders the logs of one moment.
                log = Span(span_id, "", f"{number:09}", at_ns, at_ns, {}, resource, events=[event])
                export.traces.setdefault(record.trace_id.hex(), {})[key] = log
    return export


def merge_logs_into_span(logs: list[Span]) -> Span:
    """The logs must all belong to one span."""
    logs = sorted(logs, key=lambda log: (log.start_ns, log.name))
    return msgspec.structs.replace(logs[0], end_ns=logs[-1].end_ns, events=[log.events[0] for log in logs])
