"""Builds what the page shows of each step of a run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from runscore_contracts.conversation.attachments import Attachment, split_text_and_attachments
from runscore_contracts.conversation.reader import ConversationReader
from runscore_contracts.conversation.steps import EventMark, Step
from runscore_contracts.conversation.turn_reading import failure_reason
from runscore_contracts.conversation.turns import Turn
from runscore_contracts.events import ENVELOPE_FIELDS, parse_token_count
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.summaries import value_as_text
from runscore_domain.context_windows import ContextUsage

# Each type of event shows these fields, each under a role. What is said in the event comes from the conversation.
_FIELDS = {
    "agent_start": {},
    "agent_end": {"summary": "summary"},
    "model_request": {},
    "model_response": {},
    "tool_use": {"input": "input"},
    "tool_result": {"output": "output"},
    "hook_triggered": {"trigger_event": "on", "input": "input"},
    "hook_completed": {"outcome": "outcome", "output": "output"},
    "span": {},
    "human_wait": {"options": "options"},
    "human_input": {},
    "error": {"message": "error", "error": "error"},
}
_ON_ANY_EVENT = ENVELOPE_FIELDS | {"agent_id", "parent_id"}
_ON_ANY_CALL = {"tool_name", "tool_call_id", "duration_ms", "attributes", "input", "output", "release"}
_CAPTIONS = {"agent_end": "outcome", "span": "name"}
_LONGEST_MS = 1e10


def short_digest(text: str) -> str:
    """The digest names a text or an image within its event."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class ShownLine(NamedTuple):
    role: str
    text: str
    attachments: list[Attachment]
    name: str = ""
    """This is the name of the tool that the line calls."""


@dataclass
class ShownEvent:
    """Holds what the page shows of one event of a step."""

    mark: EventMark
    history: list[ShownLine] = field(default_factory=list)
    lines: list[ShownLine] = field(default_factory=list)


@dataclass
class ShownStep:
    step: Step
    parts: list[ShownEvent]
    took: timedelta | None
    caption: str = ""
    usage: ContextUsage | None = None


def build_shown_steps(
    context: list[Step], steps: list[Step], payload_texts: Mapping[int, str]
) -> list[ShownStep]:
    """`context` holds the steps that came just before, and their words are not shown again."""
    payloads = {event_id: parse_payload(text) for event_id, text in payload_texts.items()}
    reader = ConversationReader()
    for step in (*context, *steps):
        reader.read_step(step, payloads)
    turns: defaultdict[int, list[Turn]] = defaultdict(list)
    for turn in reader.turns:
        turns[turn.event_id].append(turn)
    last_words: dict[str, str] = {}
    entries = []
    for step in steps:
        entry = ShownStep(step, [], step.took)
        for mark in step.marks:
            entry.parts.append(_build_shown_event(mark, payloads[mark.id], turns[mark.id], last_words))
            _add_caption_usage_and_duration(entry, mark, payloads[mark.id])
        entries.append(entry)
    return entries


def find_text_or_image_by_digest(mark: EventMark, payload: str, digest: str) -> str | Attachment | None:
    (entry,) = build_shown_steps([], [Step([mark])], {mark.id: payload})
    for line in (*entry.parts[0].history, *entry.parts[0].lines):
        if short_digest(line.text) == digest:
            return line.text
        for file in line.attachments:
            if file.image_type and short_digest(file.data or "") == digest:
                return file
    return None


def _build_shown_event(
    mark: EventMark, payload: dict[str, Any], turns: list[Turn], last_words: dict[str, str]
) -> ShownEvent:
    part = ShownEvent(mark)
    for turn in turns:
        (part.history if turn.is_history else part.lines).extend(_shown_lines_for_turn(turn))
        if turn.role == "assistant":
            last_words[turn.agent_id] = turn.text.strip()
    fields = list(dict.fromkeys(_shown_roles_and_texts(mark, payload)))
    for role, value in (one for one in fields if one[0] != "output" or ("error", one[1]) not in fields):
        if value.strip() and not (role == "summary" and value.strip() == last_words.get(mark.agent_id)):
            part.lines.append(ShownLine(role, *split_text_and_attachments(value)))
    return part


def _add_caption_usage_and_duration(entry: ShownStep, mark: EventMark, payload: dict[str, Any]) -> None:
    if mark.event_type in _CAPTIONS:
        entry.caption = value_as_text(payload.get(_CAPTIONS[mark.event_type]))
    if mark.event_type.startswith("model_") and not entry.caption:
        entry.caption = value_as_text(payload.get("model"))
    if mark.event_type == "model_response" and not payload.get("late"):
        counts = (
            parse_token_count(payload.get(name))
            for name in ("input_tokens", "output_tokens", "context_window")
        )
        entry.usage = ContextUsage(entry.caption, *counts)
    stated = payload.get("duration_ms")
    if not entry.took and isinstance(stated, int | float) and 0 <= stated < _LONGEST_MS:
        entry.took = timedelta(milliseconds=stated)


def _shown_lines_for_turn(turn: Turn) -> Iterator[ShownLine]:
    if turn.reasoning:
        yield ShownLine("reasoning", *split_text_and_attachments(turn.reasoning))
    if turn.text.strip() or turn.attachments:
        role = "error" if turn.is_error else "result" if turn.role == "tool" else turn.role
        yield ShownLine(role, turn.text.strip(), turn.attachments)
    for call in turn.tool_calls:
        # A call that has a step of its own shows its input there.
        shown_input = "" if call.has_own_events else _as_readable_text(call.input)
        yield ShownLine("calls", *split_text_and_attachments(shown_input), call.name)


def _shown_roles_and_texts(mark: EventMark, payload: dict[str, Any]) -> Iterator[tuple[str, str]]:
    usual = _FIELDS.get(mark.event_type)
    if usual is None:
        yield "fields", _unknown_fields_as_text(payload, _ON_ANY_EVENT)
        return
    for name, role in usual.items():
        if role != "error" or payload.get(name) not in (True, False):
            yield role, _as_readable_text(payload.get(name))
    is_told = mark.event_type == "error" and payload.get("message")
    if mark.is_error and not is_told and (reason := failure_reason(payload)) != payload.get("outcome"):
        yield "error", reason
    elif mark.event_type in ("tool_use", "tool_result") and usual.keys().isdisjoint(payload):
        yield "fields", _unknown_fields_as_text(payload, _ON_ANY_EVENT | _ON_ANY_CALL)
    yield (
        "traceback",
        value_as_text(payload.get("traceback") or _last_span_stack_trace(payload.get("span_events"))),
    )
    yield "left out", value_as_text(payload.get("content_left_out"))


def _unknown_fields_as_text(payload: dict[str, Any], known: frozenset[str]) -> str:
    return value_as_text({name: value for name, value in payload.items() if name not in known} or None)


def _last_span_stack_trace(span_events: object) -> object:
    listed = span_events if isinstance(span_events, list) else []
    stacks = [one.get("exception.stacktrace") for one in listed if isinstance(one, dict)]
    return next(filter(None, reversed(stacks)), None)


def _as_readable_text(value: object) -> str:
    """Code or prose within an object keeps its lines."""
    if isinstance(value, dict) and any(isinstance(one, str) and "\n" in one for one in value.values()):
        return "\n".join(f"{name}: {value_as_text(one)}" for name, one in value.items())
    return value_as_text(value)
