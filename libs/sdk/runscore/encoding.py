"""Writes an event as a line of JSON, whatever the agent put in it."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import date, time
from enum import Enum

_MAX_DEPTH = 100


def event_as_json_line(event: Mapping[str, object]) -> bytes:
    """NaN and half a surrogate pair are written as they are, because the server mends them."""
    try:
        return json.dumps(event, default=_json_friendly_value, separators=(",", ":")).encode()
    except (TypeError, ValueError, RecursionError):
        return json.dumps(_without_cycles_or_odd_keys(event, ()), separators=(",", ":")).encode()


def _json_friendly_value(value: object) -> object:
    try:
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, bytes | bytearray):
            return value.decode(errors="replace")
        if isinstance(value, set | frozenset):
            return list(value)
        if isinstance(value, Mapping):
            return dict(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            # A field that is kept out of its repr is usually a secret.
            shown = (field.name for field in dataclasses.fields(value) if field.repr)
            return {name: getattr(value, name) for name in shown}
        # These methods belong to pydantic's models, which providers' SDKs return, and to NumPy's arrays and numbers.
        for method in ("model_dump", "tolist"):
            if callable(getattr(type(value), method, None)):
                return getattr(value, method)()
        return f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _without_cycles_or_odd_keys(value: object, parents: tuple[int, ...]) -> object:
    """Replaces what `json` refuses: keys that are not text, and objects that hold themselves."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in parents or len(parents) > _MAX_DEPTH:
        return f"<{type(value).__name__} left out>"
    parents += (id(value),)
    if isinstance(value, dict):
        return {str(key): _without_cycles_or_odd_keys(item, parents) for key, item in list(value.items())}
    if isinstance(value, list | tuple):
        return [_without_cycles_or_odd_keys(item, parents) for item in value]
    return _without_cycles_or_odd_keys(_json_friendly_value(value), parents)
