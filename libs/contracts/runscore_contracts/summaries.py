"""Summarises an event in one line."""

import json
from typing import Any

_MAX_CHARACTERS = 200

# Each type has fields that name what happened, and fields that say more. The first of each that is present is used.
_FIELDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "agent_start": ((), ("goal",)),
    "agent_end": (("outcome",), ("error", "summary")),
    "model_request": (("model",), ("messages",)),
    "model_response": (("model",), ("error", "content", "stop_reason")),
    "tool_use": (("tool_name",), ("input",)),
    "tool_result": (("tool_name",), ("error", "output")),
    "hook_triggered": (("hook_name",), ("trigger_event", "input")),
    "hook_completed": (("hook_name",), ("error", "outcome", "output")),
    "error": (("error_type",), ("message", "error")),
}
_ANY_TYPE = (("name",), ("error", "prompt", "response", "reason", "message", "summary", "content", "text"))


def one_line_event_summary(event_type: str, payload: dict[str, Any]) -> str:
    if isinstance(messages := payload.get("messages"), list):
        payload = {**payload, "messages": messages[-1:]}
    parts = (_first_nonempty_field_text(payload, names) for names in _FIELDS.get(event_type, _ANY_TYPE))
    text = ": ".join(filter(None, parts))[: 10 * _MAX_CHARACTERS]
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split()) or event_type
    return line if len(line) <= _MAX_CHARACTERS else line[: _MAX_CHARACTERS - 1] + "…"


def _first_nonempty_field_text(payload: dict[str, Any], names: tuple[str, ...]) -> str:
    for name in names:
        write = spoken_text if name in ("messages", "content") else value_as_text
        if (name != "error" or payload.get(name)) and (text := write(payload.get(name))):
            return text
    return ""


def value_as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def spoken_text(value: object) -> str:
    """Returns the words of a message, a content block or a list of them, in the shapes that model providers use."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(spoken_text, value)))
    if isinstance(value, dict):
        for name in ("text", "content", "parts"):
            if name in value:
                return spoken_text(value[name])
    return value_as_text(value)
