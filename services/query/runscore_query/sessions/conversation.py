"""What each step of a run says, taken from its payloads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runscore_contracts.jsontext import load_payload
from runscore_contracts.summaries import as_text, spoken_text
from runscore_query.sessions.steps import Step
from runscore_store.events.tables import EventRow

_FIELDS = {
    "agent_start": {"goal": "user"},
    "agent_end": {"summary": "summary", "error": "error"},
    "tool_use": {"input": "input"},
    "tool_result": {"output": "output", "error": "error"},
    "hook_triggered": {"trigger_event": "on", "input": "input"},
    "hook_completed": {"outcome": "outcome", "output": "output", "error": "error"},
    "span": {"error": "error"},
    "human_wait": {"prompt": "assistant", "options": "options"},
    "human_input": {"response": "user"},
    "error": {"message": "error", "error": "error", "traceback": "traceback"},
}
_ON_EVERY_EVENT = frozenset(
    {"timestamp", "session_id", "agent_id", "type", "environment", "parent_id", "nonce"}
)
_ROLES = {"human": "user", "developer": "system", "ai": "assistant", "model": "assistant"}


class Line(NamedTuple):
    role: str
    text: str


@dataclass
class Entry:
    step: Step
    lines: list[Line] = field(default_factory=list)
    caption: str = ""
    usage: EventRow | None = None
    too_large: bool = False


def read(steps: list[Step], events: dict[int, EventRow]) -> Iterator[Entry]:
    """A request that repeats the goal or the system prompt, as most do, does not show it again."""
    shown: dict[tuple[str, str], str] = {}
    for step in steps:
        entry = Entry(step)
        for mark in step.marks:
            if (event := events.get(mark.id)) is None:
                entry.too_large = True
                continue
            payload = load_payload(event.payload)
            for line in _lines(mark.event_type, payload):
                repeated = (
                    line.role in ("user", "system") and shown.get((mark.agent_id, line.role)) == line.text
                )
                repeated |= line.role == "summary" and shown.get((mark.agent_id, "assistant")) == line.text
                if line.text.strip() and not repeated:
                    entry.lines.append(line)
                    shown[mark.agent_id, line.role] = line.text
                    if line.role == "assistant":
                        shown.pop((mark.agent_id, "user"), None)
            if mark.event_type == "agent_end":
                entry.caption = as_text(payload.get("outcome"))
            elif mark.event_type == "span":
                entry.caption = as_text(payload.get("name"))
            elif mark.event_type == "model_response":
                entry.usage = event
        yield entry


def _lines(event_type: str, payload: dict[str, Any]) -> list[Line]:
    if event_type == "model_request":
        return [Line("system", spoken_text(payload.get("system"))), *_new_messages(payload.get("messages"))]
    payload = {name: value for name, value in payload.items() if name != "error" or value}
    if event_type == "model_response":
        return [
            Line("assistant", spoken_text(payload.get("content"))),
            Line("error", as_text(payload.get("error"))),
        ]
    if event_type in _FIELDS:
        return [Line(role, as_text(payload.get(name))) for name, role in _FIELDS[event_type].items()]
    return [
        Line(
            "fields",
            as_text({name: payload[name] for name in payload if name not in _ON_EVERY_EVENT} or None),
        )
    ]


def _new_messages(messages: object) -> list[Line]:
    """Those after the model's last turn. Tool results have steps of their own."""
    lines: list[Line] = []
    for message in messages if isinstance(messages, list) else [messages]:
        role = as_text(message.get("role")) if isinstance(message, dict) else "user"
        role = _ROLES.get(role, role)
        if role == "assistant":
            lines = [line for line in lines if line.role == "system"]
        elif role != "tool" and not _only_tool_results(message):
            lines.append(Line("system" if role == "system" else "user", spoken_text(message)))
    return lines


def _only_tool_results(message: object) -> bool:
    blocks = message.get("content") if isinstance(message, dict) else None
    return isinstance(blocks, list) and all(
        isinstance(one, dict) and one.get("type") == "tool_result" for one in blocks
    )
