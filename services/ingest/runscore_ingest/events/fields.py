"""Reads the fields that Runscore acts on out of an event's JSON, whatever form they were written in."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from runscore_contracts import jsontext
from runscore_contracts.events import MAX_TOKENS, parse_token_count
from runscore_contracts.limits import MAX_EVENT_BYTES, MAX_ID_BYTES, MAX_NESTING, describe_size
from runscore_domain.errors import BadEventError

_ABSENT = Raw()
# A character takes at most four bytes.
_Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES // 4)]
_Environment = Annotated[_Id, "dev if it is empty"]
_Name = _Id | None
_Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)] | None


class EventFields(msgspec.Struct, gc=False):
    """Each field has the type that it is usually sent as. `_READERS` brings any other form to that type."""

    timestamp: Any
    session_id: _Id
    agent_id: _Id
    type: _Id
    environment: _Environment = "dev"
    parent_id: _Name = None
    release: _Name = None
    outcome: _Name = None
    error_type: _Name = None
    model: _Name = None
    provider: _Name = None
    tool_name: _Name = None
    hook_name: _Name = None
    trigger_event: _Name = None
    tool_call_id: _Name = None
    hook_id: _Name = None
    model_call_id: _Name = None
    span_id: _Name = None
    user_id: _Name = None
    task_id: _Name = None
    context_window: _Count = None
    status: Any = None
    stop_reason: Any = None
    wordless: Any = None
    error: Raw = _ABSENT
    tags: Raw = _ABSENT
    input: Raw = _ABSENT
    output: Raw = _ABSENT
    embedding: Any = None
    late: Raw = _ABSENT
    attributes_dropped: Raw = _ABSENT


_decode_usual = msgspec.json.Decoder(EventFields).decode
_decode_raw = msgspec.json.Decoder(dict[str, Raw]).decode
_decode = msgspec.json.Decoder().decode


def read_payload_and_fields(text: bytes) -> tuple[str, EventFields]:
    """The payload is returned as it will be stored."""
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
    # The backslash is looked for first, because one character is found ten times as fast as several.
    if "\\" not in payload or "\\u0000" not in payload:
        try:
            return payload, _decode_usual(payload)
        except (msgspec.DecodeError, UnicodeEncodeError):
            pass
    payload, given = _repaired_payload_and_fields(payload)
    if missing := [name for name in _REQUIRED if name not in given]:
        raise BadEventError(f"{', '.join(missing)} {'is' if len(missing) == 1 else 'are'} missing")
    return payload, EventFields(**{name: read(name, given[name]) for name, read in _READERS if name in given})


def _repaired_payload_and_fields(payload: str) -> tuple[str, dict[str, Raw]]:
    try:
        return payload, _decode_raw(payload)
    except (msgspec.DecodeError, UnicodeEncodeError):
        payload = jsontext.repaired_json(payload)
    try:
        return payload, _decode_raw(payload)
    except msgspec.DecodeError as error:
        cause = str(error).removeprefix("JSON is malformed: ")
        cause = cause.replace("Input data was truncated", "it is cut off")
        raise BadEventError(f"not valid JSON: {cause}") from None


def decode_raw_json(raw: Raw) -> object:
    try:
        return _decode(raw)
    except msgspec.ValidationError:
        # The value holds a number too large to read. Callers need only know that it is truthy and not text.
        return True


def _read_id(field: str, raw: Raw) -> str:
    value = decode_raw_json(raw)
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str):
        raise BadEventError(f"{field} must be text or an integer")
    if not value:
        raise BadEventError(f"{field} is empty")
    if "\0" in value:
        raise BadEventError(f"{field} holds a NUL character")
    if len(value.encode()) > MAX_ID_BYTES:
        raise BadEventError(f"{field} is over the limit of {MAX_ID_BYTES} bytes")
    return value


def _read_environment(field: str, raw: Raw) -> str:
    return "dev" if decode_raw_json(raw) in (None, "") else _read_id(field, raw)


def _read_optional_name(_: str, raw: Raw) -> str | None:
    """A number keeps its spelling: release 1.10 is not release 1.1."""
    value = decode_raw_json(raw)
    if type(value) in (int, float):
        value = bytes(raw).decode()
    if not (isinstance(value, str) and value):
        return None
    return jsontext.without_nul(value).encode()[:MAX_ID_BYTES].decode(errors="ignore")


_BY_TYPE: dict[object, Callable[[str, Raw], Any]] = {
    _Id: _read_id,
    _Environment: _read_environment,
    _Name: _read_optional_name,
    _Count: lambda _, raw: parse_token_count(decode_raw_json(raw)),
    Any: lambda _, raw: decode_raw_json(raw),
    Raw: lambda _, raw: raw,
}
_READERS = [(field.name, _BY_TYPE[field.type]) for field in msgspec.structs.fields(EventFields)]
_REQUIRED = [field.name for field in msgspec.structs.fields(EventFields) if field.required]
