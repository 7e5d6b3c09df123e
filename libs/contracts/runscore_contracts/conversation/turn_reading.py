"""Turns one message, or one field of an event, into a turn of the conversation."""

import re
from typing import Any

from runscore_contracts.conversation import attachments
from runscore_contracts.conversation.messages import Fields, normalised_message
from runscore_contracts.conversation.steps import EventMark
from runscore_contracts.conversation.turns import ToolCall, Turn
from runscore_contracts.summaries import value_as_text

_THOUGHT = re.compile(r"\s*<(think|thinking)>(.*?)</\1>\s*", re.DOTALL)
_ROLES = {
    "developer": "system",
    "system": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "tool",
}
# Agents that have no tool messages hand a result back in the user's name.
_OBSERVATION = "Observation:\n"
_REASONS = ("error", "error_message", "message", "reason", "stderr", "error_type", "status", "outcome")


def turn_from_message(message: Fields, mark: EventMark) -> Turn:
    role = _ROLES.get(message["role"].lower(), "user")
    text, reasoning = message.get("content", ""), message.get("reasoning", "")
    if role == "user" and text.startswith(_OBSERVATION):
        role = "tool"
    if role == "assistant" and (thought := _THOUGHT.match(text)):
        text, reasoning = text[thought.end() :], reasoning or thought[2].strip()
    parts = [(part, attachments.attachment_in_part(part)) for part in message.get("other_parts", ())]
    unknown = [value_as_text(part) for part, file in parts if not file]
    if not text:
        # Parts of unknown kinds, such as a model's structured output, become the text when there is no other.
        text, unknown = "\n".join(unknown), []
    text, files = attachments.split_text_and_attachments(text)
    files += [file for _, file in parts if file]
    files += [attachments.Attachment(attachments.split_text_and_attachments(part)[0]) for part in unknown]
    calls = [_tool_call_from_fields(call, mark) for call in message.get("tool_calls", ())]
    return Turn(role, text, mark.agent_id, mark.id, reasoning, files, calls)


def _tool_call_from_fields(call: Fields, mark: EventMark) -> ToolCall:
    return ToolCall(
        name=value_as_text(call.get("name")),
        input=call.get("arguments"),
        agent_id=mark.agent_id,
        event_id=mark.id,
        id=as_id_text(call.get("id")),
        output=call.get("output"),
        result_event_id=mark.id if "output" in call else None,
    )


def turn_spoken_by(role: str, value: object, mark: EventMark) -> Turn:
    """Reads a field that holds only one speaker's words, as text or in parts."""
    is_message = isinstance(value, dict) and "role" in value
    message = normalised_message(value if is_message else {"role": role, "content": value})
    return turn_from_message({**message, "role": role}, mark)


def has_content(turn: Turn) -> bool:
    return bool(turn.text.strip() or turn.reasoning or turn.attachments or turn.tool_calls)


def as_id_text(value: object) -> str | None:
    return str(value) if type(value) in (str, int, float) and value != "" else None


def failure_reason(payload: dict[str, Any]) -> str:
    """An event may fail by its `status` or by `"error": true`, and say why elsewhere."""
    reasons = (payload.get(name) for name in _REASONS)
    return value_as_text(next((reason for reason in reasons if reason and reason is not True), "failed"))
