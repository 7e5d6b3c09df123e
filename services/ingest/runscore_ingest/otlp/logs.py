"""Reads the words and the tokens of calls out of an OTLP logs export. Every other log is discarded."""

import hashlib
import re
from collections import Counter

import msgspec
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from runscore_contracts.conversation.messages import Fields, parsed_if_json
from runscore_contracts.limits import MAX_EVENT_BYTES, describe_size
from runscore_ingest.otlp import wire
from runscore_ingest.otlp.attribute_meanings import Meaning, names_that_mean, words_in_name
from runscore_ingest.otlp.missing_words import LogTopic
from runscore_ingest.otlp.span_identity import is_withheld
from runscore_ingest.otlp.vocabularies import gemini_cli, genai
from runscore_ingest.otlp.wire import OtlpExport, Span

_KEY_PREFIX = "log-"
_UNKNOWN_SPAN = "0" * 16
_TOPIC_BY_ENDING = {
    LogTopic.PROMPT: re.compile(r"\buser (prompt|input|message)$"),
    LogTopic.REPLY: re.compile(r"\b(agent|assistant) (response|reply|message)$"),
    LogTopic.TOOL_RESULT: re.compile(r"\btool (result|output)$"),
}


def is_log_key(key: str) -> bool:
    return key.startswith(_KEY_PREFIX)


def read_logs_export(body: bytes, *, is_json: bool) -> OtlpExport:
    export, seen = OtlpExport(), Counter[bytes]()
    request = wire.decode_export_request(body, ExportLogsServiceRequest, is_json=is_json)
    for of_resource in request.resource_logs:
        resource = wire.read_attributes(of_resource.resource.attributes)
        records = (record for of_scope in of_resource.scope_logs for record in of_scope.log_records)
        for number, record in enumerate(records):
            fields = wire.read_attributes(record.attributes)
            said = parsed_if_json(wire.read_otlp_value(record.body))
            # Rust's tracing gives the place in its source as a log's own name.
            name = str(fields.get("event.name") or record.event_name)
            event = {**fields, **(said if isinstance(said, dict) else {}), "name": name}
            if genai.has_message_content(event) and not gemini_cli.repeats_a_span(event):
                _add_messages_log(export, record, event, resource, number, seen)
            elif not name.startswith("gen_ai."):
                _add_log_about_a_call(export, record, event, resource)
    return export


def _time_ns(record: LogRecord) -> int:
    return record.time_unix_nano or record.observed_time_unix_nano


def _reject_if_too_large(export: OtlpExport, record: LogRecord) -> bool:
    if is_too_large := record.ByteSize() > MAX_EVENT_BYTES:
        export.record_rejection(f"a log is over the limit of {describe_size(MAX_EVENT_BYTES)}")
    return is_too_large


def _add_messages_log(
    export: OtlpExport, record: LogRecord, event: Fields, resource: Fields, number: int, seen: Counter[bytes]
) -> None:
    """The log is held under a key of its own, as a span that has only its span's id and one event."""
    at_ns, span_id = _time_ns(record), record.span_id.hex()
    if not (len(record.trace_id) == 16 and len(record.span_id) == 8 and at_ns):
        export.record_rejection("a log with messages needs a time, and the ids of its trace and its span")
    elif not _reject_if_too_large(export, record):
        digest = hashlib.blake2b(msgspec.json.encode([span_id, at_ns, event]), digest_size=12).digest()
        seen[digest] += 1
        # The name orders the logs of one moment.
        log = Span(span_id, "", f"{number:09}", at_ns, at_ns, {}, resource, events=[event])
        key = f"{_KEY_PREFIX}{digest.hex()}-{seen[digest]}"
        export.traces.setdefault(record.trace_id.hex(), {})[key] = log


def _add_log_about_a_call(export: OtlpExport, record: LogRecord, event: Fields, resource: Fields) -> None:
    """The log is held as a span of its own, since the span that it was written in is seldom the call's."""
    at_ns, trace_id = _time_ns(record), record.trace_id.hex()
    if meeting_id := gemini_cli.meeting_id_for_log(event["name"], event):
        trace_id, topic = meeting_id, LogTopic.USAGE
        kept = {name: value for name, value in event.items() if name.endswith("_token_count")}
    elif about := _topic_and_attributes(event):
        topic, kept = about
    else:
        return
    if len(trace_id) == 32 and at_ns and not _reject_if_too_large(export, record):
        own_id = hashlib.blake2b(msgspec.json.encode([at_ns, event]), digest_size=8).hexdigest()
        parent_id = record.span_id.hex() if len(record.span_id) == 8 else _UNKNOWN_SPAN
        log = Span(own_id, parent_id, topic.value, at_ns, at_ns, kept, resource, is_log=True)
        export.traces.setdefault(trace_id, {})[own_id] = log


def _topic_and_attributes(event: Fields) -> tuple[LogTopic, Fields] | None:
    words = words_in_name(event["name"])
    topic = next((topic for topic, ending in _TOPIC_BY_ENDING.items() if ending.search(words)), None)
    if topic is None:
        return None
    if topic is LogTopic.TOOL_RESULT:
        return topic, event
    names = names_that_mean(Meaning.INPUT if topic is LogTopic.PROMPT else Meaning.OUTPUT, event)
    texts = map(event.get, (*names, "content", "text", "message"))
    text = next((one for one in texts if isinstance(one, str) and one and not is_withheld(one)), None)
    return (topic, {"text": text}) if text else None


def merge_logs_into_span(logs: list[Span]) -> Span:
    """The logs must all belong to one span."""
    logs = sorted(logs, key=lambda log: (log.start_ns, log.name))
    return msgspec.structs.replace(logs[0], end_ns=logs[-1].end_ns, events=[log.events[0] for log in logs])
