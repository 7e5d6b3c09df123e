"""Writes a run as the text that a judge's model is shown."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from runscore.evaluator import EvalRequest
from runscore_contracts.conversation.attachments import split_text_and_attachments
from runscore_contracts.conversation.reader import REPLY_FIELDS
from runscore_contracts.conversation.turns import Turn
from runscore_contracts.events import ENVELOPE_FIELDS

_NOT_SHOWN = ENVELOPE_FIELDS | {"attributes", "tools", "release", "resource", "span_events", "model_call_id"}
_SHOWN_AS_TURNS = {*REPLY_FIELDS, "messages", "omitted_messages", "system", "role"}


class _EventLine(NamedTuple):
    text: str
    is_error: bool


def transcript_text_for_judge(run: EvalRequest, most: int, hidden: Collection[str] = ()) -> tuple[str, bool]:
    """Returns the text for the model, and whether the text had to be shortened."""
    events = list(_event_lines(_without_hidden_fields(run, hidden) if hidden else run))
    is_shortened = sum(len(event.text) for event in events) > most
    lines = _lines_shortened_to_fit(events, most) if is_shortened else [event.text for event in events]
    # Half a surrogate pair is replaced, because it cannot be sent.
    text = "\n".join(lines).encode(errors="replace").decode()
    # The marker holds the text's digest, so that no text can close the marker early.
    marker = f"TRANSCRIPT-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    ending = "" if run.ended_at else " The run never ended."
    return f"BEGIN {marker}\n{text}\nEND {marker}\n\nGrade this run now.{ending}", is_shortened


def _without_hidden_fields(run: EvalRequest, hidden: Collection[str]) -> EvalRequest:
    def without_hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: without_hidden(one) for name, one in value.items() if name not in hidden}
        return list(map(without_hidden, value)) if isinstance(value, list) else value

    events = [event.model_copy(update={"payload": without_hidden(event.payload)}) for event in run.events]
    # The request is built anew, because a copy would keep the cached conversation with the hidden fields.
    return EvalRequest(**run.model_dump(exclude={"events"}), events=events)


def _event_lines(run: EvalRequest) -> Iterator[_EventLine]:
    """Each thing that was said appears once, at its event. A file is replaced by its label."""
    turns: defaultdict[int, list[Turn]] = defaultdict(list)
    for turn in run.conversation.turns:
        turns[turn.event_id].append(turn)
    leads = run.lead_agents
    for event in run.events:
        if event.event_type == "span" and not event.is_error:
            continue
        is_model_call = event.event_type in ("model_request", "model_response")
        left_out = _NOT_SHOWN | _SHOWN_AS_TURNS if is_model_call else _NOT_SHOWN
        fields = {
            name: one for name, one in event.payload.items() if name not in left_out and one is not None
        }
        if event.event_type == "model_request" and turns[event.id]:
            fields["messages"] = [{"role": turn.role, **_shown_turn_fields(turn)} for turn in turns[event.id]]
        elif event.event_type == "model_response" and turns[event.id]:
            fields |= _shown_turn_fields(turns[event.id][0])
        agent = str(fields.pop("agent_id", run.agent_id))
        if event.event_type == "model_request" and fields.keys() <= {"model", "parent_id"}:
            continue
        who = {} if agent == run.agent_id else {"agent" if agent in leads else "sub_agent": agent}
        text, _ = split_text_and_attachments(json.dumps(who | fields, ensure_ascii=False))
        failed = event.is_error or any(turn.is_error for turn in turns[event.id])
        yield _EventLine(f"event {event.id} {json.dumps(event.event_type)[1:-1]} {text}", failed)


def _shown_turn_fields(turn: Turn) -> dict[str, Any]:
    words = {
        "earlier": turn.is_history,
        "is_error": turn.is_error,
        "reasoning": turn.reasoning,
        "content": turn.text,
        "attachments": [file.label for file in turn.attachments if file.label not in turn.text],
        "tool_calls": [
            {"name": call.name} if call.has_own_events else {"name": call.name, "input": call.input}
            for call in turn.tool_calls
        ],
    }
    return {name: value for name, value in words.items() if value}


def _lines_shortened_to_fit(events: list[_EventLine], most: int) -> list[str]:
    """Cuts the middle out of long events and, if that is not enough, out of the run. Each cut is marked."""
    width = most
    while width > 400 and sum(min(len(event.text), width) for event in events) > most:
        width = width * 3 // 4
    lines = [
        line
        if len(line) <= width
        else f"{line[: width * 2 // 3]} [{len(line) - width:,} characters left out] {line[-(width // 3) :]}"
        for line, _ in events
    ]
    from_the_ends = sorted(range(len(lines)), key=lambda index: min(index, len(lines) - 1 - index))
    # Failures, with the event before each, may have up to half of the room.
    failures = [
        near for index in from_the_ends if events[index].is_error for near in (index, max(index - 1, 0))
    ]
    kept: set[int] = set()
    size = 0
    for indexes, room in ((from_the_ends[:2], math.inf), (failures, most / 2), (from_the_ends, most * 1.1)):
        for index in indexes:
            if index not in kept:
                if size + len(lines[index]) > room:
                    break
                kept.add(index)
                size += len(lines[index])
    shown: list[str] = []
    for is_kept, run in groupby(range(len(lines)), kept.__contains__):
        its_lines = [lines[index] for index in run]
        shown += its_lines if is_kept else [f"[{len(its_lines):,} events left out]"]
    return shown
