"""Turns a request's body into events, and says why each line that is not one is not."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

import msgspec
from msgspec import Raw

from runscore_contracts import jsontext, records
from runscore_contracts.events import Refusal, is_error, token_count
from runscore_contracts.jsontext import load_payload
from runscore_contracts.limits import (
    MAX_EVENT_BYTES,
    MAX_ID_BYTES,
    MAX_LISTED_REFUSALS,
    MAX_NESTING,
    describe_size,
)
from runscore_contracts.times import parse_time
from runscore_domain import failures, repeats
from runscore_domain.errors import BadEventError
from runscore_domain.new_events import ModelCall, NewEvent
from runscore_domain.patterns import gist_of
from runscore_domain.pricing import Tokens
from runscore_domain.redaction.masking import Redactor
from runscore_domain.tags import read_tags

_ABSENT = Raw()
_NULL = Raw(b"null")
_MOST_DOLLARS = 10**9
_WORDLESS = {b"true": 1, b"false": -1}


class _Fields(msgspec.Struct, gc=False):
    """The fields that become columns. They stay raw so that a wrong type cannot fail the event."""

    timestamp: Raw = _ABSENT
    session_id: Raw = _ABSENT
    agent_id: Raw = _ABSENT
    type: Raw = _ABSENT
    environment: Raw = _ABSENT
    parent_id: Raw = _ABSENT
    release: Raw = _ABSENT
    error: Raw = _ABSENT
    outcome: Raw = _ABSENT
    status: Raw = _ABSENT
    error_type: Raw = _ABSENT
    model: Raw = _ABSENT
    provider: Raw = _ABSENT
    tool_name: Raw = _ABSENT
    hook_name: Raw = _ABSENT
    trigger_event: Raw = _ABSENT
    tool_call_id: Raw = _ABSENT
    hook_id: Raw = _ABSENT
    model_call_id: Raw = _ABSENT
    span_id: Raw = _ABSENT
    input_tokens: Raw = _ABSENT
    output_tokens: Raw = _ABSENT
    context_window: Raw = _ABSENT
    user_id: Raw = _ABSENT
    task_id: Raw = _ABSENT
    tags: Raw = _ABSENT
    input: Raw = _ABSENT
    output: Raw = _ABSENT
    stop_reason: Raw = _ABSENT
    cached_input_tokens: Raw = _ABSENT
    cache_write_tokens: Raw = _ABSENT
    cost_usd: Raw = _ABSENT
    late: Raw = _ABSENT
    wordless: Raw = _ABSENT
    attributes_dropped: Raw = _ABSENT


_decode_fields = msgspec.json.Decoder(_Fields).decode
_decode = msgspec.json.Decoder().decode


@dataclass
class Batch:
    events: list[NewEvent] = field(default_factory=list)
    skipped: int = 0
    refusals: list[Refusal] = field(default_factory=list)
    warnings: list[Refusal] = field(default_factory=list)


def parse(body: bytes, redactor: Redactor | None = None) -> Batch:
    batch = Batch()
    times_seen: dict[str, int] = {}
    for line, text in records.split(body):
        try:
            event = _masked(text, redactor) if redactor else parse_event(text)
        except BadEventError as error:
            batch.skipped += 1
            if batch.skipped <= MAX_LISTED_REFUSALS:
                batch.refusals.append(Refusal(line=line, reason=str(error)))
            continue
        repeat = times_seen[event.fingerprint] = times_seen.get(event.fingerprint, 0) + 1
        if repeat > 1:
            event.fingerprint = _fingerprint(b"%s\n%d" % (text, repeat))
        if event.tags and event.tags.left_out and len(batch.warnings) < MAX_LISTED_REFUSALS:
            batch.warnings.append(Refusal(line=line, reason=event.tags.warning))
        batch.events.append(event)
    return batch


def _masked(text: bytes, redactor: Redactor) -> NewEvent:
    """It keeps the fingerprint of what was sent, so two that differ only in what is masked stay two."""
    event = parse_event(redactor.event(_read_json(text)[0]).encode())
    event.fingerprint = _fingerprint(text)
    return event


def _fingerprint(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]


def parse_event(text: bytes) -> NewEvent:
    payload, fields = _read_json(text)
    if not (fields.timestamp and fields.session_id and fields.agent_id and fields.type):
        missing = [
            name for name in ("timestamp", "session_id", "agent_id", "type") if not getattr(fields, name)
        ]
        raise BadEventError(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing")
    try:
        ts = parse_time(_value(fields.timestamp))
    except ValueError as error:
        raise BadEventError(f"timestamp {error}") from None

    event_type = _name("type", _value(fields.type))
    event = NewEvent(
        ts=ts,
        fingerprint=_fingerprint(text),
        session_id=_id("session_id", fields.session_id),
        agent_id=_id("agent_id", fields.agent_id),
        event_type=event_type,
        environment=_environment(fields.environment),
        payload=payload,
        size=len(text),
        is_error=is_error(event_type, _value(fields.error), _value(fields.outcome), _value(fields.status)),
        release=_optional_name(fields.release),
        error_type=_optional_name(fields.error_type),
        model=_optional_name(fields.model),
        tool_name=_optional_name(fields.tool_name),
        hook_name=_optional_name(fields.hook_name),
        trigger_event=_optional_name(fields.trigger_event),
        call_id=_optional_name(fields.tool_call_id or fields.hook_id),
        user_id=_optional_name(fields.user_id),
        is_cut=bool(fields.attributes_dropped),
    )
    if read_own_fields := _OWN_FIELDS.get(event_type):
        read_own_fields(event, fields)
    if event.is_error:
        event.fault = failures.of_error(
            event_type, event.tool_name or event.hook_name, event.error_type, load_payload(payload)
        )
    return event


def _read_start(event: NewEvent, fields: _Fields) -> None:
    event.parent_id = _optional_name(fields.parent_id)
    event.task_id = _optional_name(fields.task_id)
    event.tags = read_tags(bytes(fields.tags)) if fields.tags else None


def _read_end(event: NewEvent, fields: _Fields) -> None:
    event.parent_id = _optional_name(fields.parent_id)
    event.outcome = _optional_name(fields.outcome) or ("failed" if event.is_error else None)


def _read_request(event: NewEvent, fields: _Fields) -> None:
    event.call_id = _optional_name(fields.model_call_id or fields.span_id)
    event.repeated = repeats.find(event.payload.encode())


def _read_response(event: NewEvent, fields: _Fields) -> None:
    event.call_id = _optional_name(fields.model_call_id or fields.span_id)
    event.input_tokens, event.output_tokens = _count(fields.input_tokens), _count(fields.output_tokens)
    event.wordless = _WORDLESS.get(bytes(fields.wordless), 0)
    event.stated_window = _count(fields.context_window) or None
    event.fault = failures.of_stop(_value(fields.stop_reason))
    counts = (
        event.input_tokens,
        event.output_tokens or 0 if "embed" in (event.model or "") else event.output_tokens,
        _count(fields.cached_input_tokens),
        _count(fields.cache_write_tokens),
    )
    # Half of the counts would give a part of the price, which would pass for all of it.
    tokens = None if None in counts[:2] else Tokens(*(count or 0 for count in counts))
    cost = _dollars(fields.cost_usd)
    # A call that was refused costs nothing, and words that come late are of a call that has been counted.
    if tokens or cost is not None or not (event.is_error or fields.late):
        event.call = ModelCall(tokens, cost, _optional_name(fields.provider))


def _read_tool_use(event: NewEvent, fields: _Fields) -> None:
    event.gist = gist_of(memoryview(fields.input)) if fields.input and fields.input != _NULL else None


def _read_tool_result(event: NewEvent, fields: _Fields) -> None:
    event.gist = gist_of(memoryview(fields.error if event.is_error and fields.error else fields.output))


_OWN_FIELDS = {
    "agent_start": _read_start,
    "agent_end": _read_end,
    "model_request": _read_request,
    "model_response": _read_response,
    "tool_use": _read_tool_use,
    "tool_result": _read_tool_result,
}


def _count(raw: Raw) -> int | None:
    return token_count(_value(raw)) if raw else None


def _dollars(raw: Raw) -> Decimal | None:
    """In decimals, so that a sum does not depend on its order."""
    if not raw:
        return None
    with suppress(ArithmeticError):
        cost = Decimal(bytes(raw).decode().strip('"'))
        return round(cost, 12) if 0 <= cost < _MOST_DOLLARS else None
    return None


def _read_json(text: bytes) -> tuple[str, _Fields]:
    if len(text) > MAX_EVENT_BYTES:
        raise BadEventError(f"the event is over the limit of {describe_size(MAX_EVENT_BYTES)}")
    try:
        payload = text.decode(errors="surrogatepass").strip(" \t")
    except UnicodeDecodeError as error:
        raise BadEventError(f"byte {error.start + 1} is not UTF-8; save the file as UTF-8") from None
    if not payload.startswith("{"):
        raise BadEventError(f"not a JSON object: it starts with {payload[:1]!r}")
    if jsontext.nests_too_deeply(payload):
        raise BadEventError(f"the event is nested over the limit of {MAX_NESTING} levels")
    try:
        return payload, _decode_fields(payload)
    except (msgspec.DecodeError, UnicodeEncodeError):
        payload = jsontext.repair(payload)
    try:
        return payload, _decode_fields(payload)
    except msgspec.DecodeError as error:
        cause = (
            str(error)
            .removeprefix("JSON is malformed: ")
            .replace("Input data was truncated", "it is cut off")
        )
        raise BadEventError(f"not valid JSON: {cause}") from None


def _value(raw: Raw) -> object:
    if not raw:
        return None
    try:
        return _decode(raw)
    except msgspec.ValidationError:
        # It holds a number too large to read; all that matters of it is that it is truthy and not text.
        return True


def _name(field_name: str, value: object) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise BadEventError(f"{field_name} must be text or an integer")
    if not value:
        raise BadEventError(f"{field_name} is empty")
    if "\0" in value:
        raise BadEventError(f"{field_name} holds a NUL character")
    if len(value.encode()) > MAX_ID_BYTES:
        raise BadEventError(f"{field_name} is over the limit of {MAX_ID_BYTES} bytes")
    return value


def _id(field_name: str, raw: Raw) -> str:
    value = _name(field_name, _value(raw))
    if value in (".", ".."):
        raise BadEventError(f"{field_name} cannot be {value!r}, which no URL can hold")
    return value


def _environment(raw: Raw) -> str:
    value = _value(raw)
    if value is None or value == "":
        return "dev"
    if "," in (name := _name("environment", value)):
        raise BadEventError("environment cannot hold a comma")
    return name


def _optional_name(raw: Raw) -> str | None:
    """A number keeps its spelling: release 1.10 is not release 1.1."""
    if not raw:
        return None
    value = _value(raw)
    if type(value) in (int, float):
        value = bytes(raw).decode()
    if not (isinstance(value, str) and value):
        return None
    return jsontext.without_nul(value).encode()[:MAX_ID_BYTES].decode(errors="ignore")
