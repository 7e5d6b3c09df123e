"""Turns a request's body into events, and gives a reason for each line that is refused."""

import hashlib
from dataclasses import dataclass, field

from msgspec import Raw

from runscore_contracts import records, usage
from runscore_contracts.events import Refusal, is_error_event
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.limits import MAX_LISTED_REFUSALS
from runscore_contracts.times import parse_time
from runscore_domain import failures, repeats
from runscore_domain.errors import BadEventError
from runscore_domain.new_events import NewEvent
from runscore_domain.patterns import tool_input_checksum, tool_value_checksum
from runscore_domain.pricing import ModelCall
from runscore_domain.redaction.masking import Redactor
from runscore_domain.tags import read_tags
from runscore_ingest.events.fields import EventFields, decode_raw_json, read_payload_and_fields
from runscore_ingest.events.model_calls import usage_in_payload

_NULL = Raw(b"null")
_NO_IDS = (".", "..")


@dataclass
class ParsedBody:
    events: list[NewEvent] = field(default_factory=list)
    skipped: int = 0
    refusals: list[Refusal] = field(default_factory=list)
    warnings: list[Refusal] = field(default_factory=list)


def parse_body(body: bytes, redactor: Redactor | None = None) -> ParsedBody:
    batch = ParsedBody()
    times_seen: dict[str, int] = {}
    for line, text in records.split_into_records(body):
        try:
            event = _parse_masked_event(text, redactor) if redactor else parse_event(text)
        except BadEventError as error:
            batch.skipped += 1
            if batch.skipped <= MAX_LISTED_REFUSALS:
                batch.refusals.append(Refusal(line=line, reason=str(error)))
            continue
        repeat = times_seen[event.fingerprint] = times_seen.get(event.fingerprint, 0) + 1
        if repeat > 1:
            event.fingerprint = _event_fingerprint(b"%s\n%d" % (text, repeat))
        if event.tags and event.tags.left_out and len(batch.warnings) < MAX_LISTED_REFUSALS:
            batch.warnings.append(Refusal(line=line, reason=event.tags.left_out_warning))
        batch.events.append(event)
    return batch


def _parse_masked_event(text: bytes, redactor: Redactor) -> NewEvent:
    """The event keeps the fingerprint of the sent text, so two that differ only in masked text stay two events."""
    event = parse_event(redactor.masked_event(read_payload_and_fields(text)[0]).encode())
    event.fingerprint = _event_fingerprint(text)
    return event


def _event_fingerprint(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]


def parse_event(text: bytes) -> NewEvent:
    payload, fields = read_payload_and_fields(text)
    try:
        ts = parse_time(fields.timestamp)
    except ValueError as error:
        raise BadEventError(f"timestamp {error}") from None
    if fields.session_id in _NO_IDS or fields.agent_id in _NO_IDS:
        name = "session_id" if fields.session_id in _NO_IDS else "agent_id"
        raise BadEventError(f"{name} cannot be {getattr(fields, name)!r}, which no URL can hold")
    if "," in fields.environment:
        raise BadEventError("environment cannot hold a comma")

    event = NewEvent(
        ts,
        _event_fingerprint(text),
        fields.session_id,
        fields.agent_id,
        fields.type,
        fields.environment,
        payload,
        len(text),
        is_error_event(
            fields.type, fields.error and decode_raw_json(fields.error), fields.outcome, fields.status
        ),
    )
    # Assigning these fields is quicker than passing keywords, for each of which the fields are searched.
    event.release, event.error_type, event.user_id = fields.release, fields.error_type, fields.user_id
    event.model, event.tool_name, event.hook_name = fields.model, fields.tool_name, fields.hook_name
    event.trigger_event = fields.trigger_event
    event.call_id = fields.tool_call_id or fields.hook_id
    event.is_cut = bool(fields.attributes_dropped)
    if read_own_fields := _OWN_FIELDS.get(fields.type):
        read_own_fields(event, fields)
    if event.is_error:
        event.fault = failures.error_signature(
            fields.type, event.tool_name or event.hook_name, event.error_type, parse_payload(payload)
        )
    return event


def _fill_in_agent_start(event: NewEvent, fields: EventFields) -> None:
    event.parent_id, event.task_id = fields.parent_id, fields.task_id
    event.tags = read_tags(bytes(fields.tags)) if fields.tags else None


def _fill_in_agent_end(event: NewEvent, fields: EventFields) -> None:
    event.parent_id = fields.parent_id
    event.outcome = fields.outcome or ("failed" if event.is_error else None)


def _fill_in_model_request(event: NewEvent, fields: EventFields) -> None:
    event.call_id = fields.model_call_id or fields.span_id
    event.repeated = repeats.find_repeated_fields(event.payload.encode())


def _fill_in_model_response(event: NewEvent, fields: EventFields) -> None:
    event.call_id = fields.model_call_id or fields.span_id
    used = usage_in_payload(event.payload)
    event.input_tokens, event.output_tokens = used.get(usage.INPUT), used.get(usage.OUTPUT)
    event.cached_input_tokens = used.get(usage.CACHE_READ, 0)
    event.wordless = (fields.wordless is True) - (fields.wordless is False)
    event.stated_window = fields.context_window or None
    event.is_late = bool(fields.late)
    event.fault = failures.cut_off_signature(fields.stop_reason)
    call = ModelCall.from_usage(event.model, fields.provider, used)
    # A call that was refused costs nothing, and words that come late are of a call that has been counted.
    if call.units or call.stated_cost is not None or not (event.is_error or fields.late):
        event.call = call


def _fill_in_span(event: NewEvent, fields: EventFields) -> None:
    """A traced embedding is no step of the conversation, but it is paid for."""
    if fields.embedding is True:
        used = {usage.OUTPUT: 0} | usage_in_payload(event.payload)
        event.call = ModelCall.from_usage(event.model, fields.provider, used)


def _fill_in_tool_use(event: NewEvent, fields: EventFields) -> None:
    has_input = fields.input and fields.input != _NULL
    event.gist = tool_input_checksum(memoryview(fields.input)) if has_input else None


def _fill_in_tool_result(event: NewEvent, fields: EventFields) -> None:
    result = fields.error if event.is_error and fields.error else fields.output
    event.gist = tool_value_checksum(memoryview(result))


_OWN_FIELDS = {
    "agent_start": _fill_in_agent_start,
    "agent_end": _fill_in_agent_end,
    "model_request": _fill_in_model_request,
    "model_response": _fill_in_model_response,
    "span": _fill_in_span,
    "tool_use": _fill_in_tool_use,
    "tool_result": _fill_in_tool_result,
}
