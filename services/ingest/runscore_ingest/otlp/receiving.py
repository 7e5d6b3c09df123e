"""Takes in an export's body and writes its answer, whether it came over HTTP or gRPC."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runscore_contracts.events import SKIPPED_SESSIONS_FIELD_NUMBER, IngestOptions
from runscore_contracts.missing_content import ATTRIBUTES_DROPPED
from runscore_ingest.body import MemoryShare
from runscore_ingest.otlp.holding import ingest_spans
from runscore_ingest.otlp.logs import read_logs_export
from runscore_ingest.otlp.masking import mask_export
from runscore_ingest.otlp.wire import OtlpExport, read_traces_export
from runscore_ingest.storing import load_org_policy
from runscore_ingest.write_turns import write_turns_for
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records.sessions.history import find_traces_sessions_not_imported

# As Python objects, spans take several times their size on the wire.
_MEMORY_PER_BYTE = 4
_READ_IN_THREAD_BYTES = 1024 * 1024
_LENGTH_DELIMITED = 2


class OtlpSignal(NamedTuple):
    read: Callable[..., OtlpExport]
    answer: Callable[[OtlpExport], Message]


class ExportAnswer(NamedTuple):
    """Holds OTLP's own reply, and a field of ours that OTLP's clients pass over."""

    reply: Message
    skipped_sessions: list[str]

    def as_json(self) -> dict[str, Any]:
        ours = {"skipped_sessions": self.skipped_sessions} if self.skipped_sessions else {}
        return MessageToDict(self.reply) | ours

    def as_protobuf(self) -> bytes:
        tag = _as_varint(SKIPPED_SESSIONS_FIELD_NUMBER << 3 | _LENGTH_DELIMITED)
        ours = (tag + _as_varint(len(name)) + name for name in map(str.encode, self.skipped_sessions))
        return self.reply.SerializeToString() + b"".join(ours)


def _as_varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _as_varint(number >> 7)


def _traces_export_response(export: OtlpExport) -> Message:
    answer = ExportTraceServiceResponse()
    if export.rejected or export.has_cut_spans:
        answer.partial_success.rejected_spans = export.rejected
        cut_spans = f"{ATTRIBUTES_DROPPED.cause}. {ATTRIBUTES_DROPPED.cure}"
        answer.partial_success.error_message = export.first_reason or cut_spans
    return answer


def _logs_export_response(export: OtlpExport) -> Message:
    answer = ExportLogsServiceResponse()
    if export.rejected:
        answer.partial_success.rejected_log_records = export.rejected
        answer.partial_success.error_message = export.first_reason
    return answer


TRACES = OtlpSignal(read_traces_export, _traces_export_response)
LOGS = OtlpSignal(read_logs_export, _logs_export_response)


async def store_export_and_answer(
    backends: Backends,
    scope: Scope,
    signal: OtlpSignal,
    body: bytes,
    share: MemoryShare,
    options: IngestOptions,
    *,
    is_json: bool = False,
) -> ExportAnswer:
    share.reserve_bytes(len(body) * _MEMORY_PER_BYTE)
    if len(body) > _READ_IN_THREAD_BYTES:
        export = await asyncio.to_thread(signal.read, body, is_json=is_json)
    else:
        export = signal.read(body, is_json=is_json)
    skipped: dict[str, str] = {}
    if options.importing:
        # A trace that is coming live is left as it is, with any spans that it holds.
        skipped = await find_traces_sessions_not_imported(backends.database, scope, export.traces)
        for trace_id in skipped:
            del export.traces[trace_id]
    if export.traces:
        # A span becomes two events.
        events = 2 * sum(map(len, export.traces.values()))
        async with write_turns_for(backends.database).turn_for(scope, events):
            rules = await load_org_policy(backends, scope, options)
            if rules.redactor:
                await asyncio.to_thread(mask_export, export, rules.redactor)
            await ingest_spans(backends, scope, rules, export.traces)
        if options.importing:
            skipped |= await find_traces_sessions_not_imported(backends.database, scope, export.traces)
    return ExportAnswer(signal.answer(export), sorted(set(skipped.values())))
