"""Folds a session's events into steps: a call with its result, or one event alone."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

_OPENED_BY = {
    "tool_result": "tool_use",
    "model_response": "model_request",
    "hook_completed": "hook_triggered",
}
_OPENINGS = frozenset(_OPENED_BY.values())


class EventMark(NamedTuple):
    """Describes an event without its payload."""

    id: int
    ts: datetime
    event_type: str
    agent_id: str
    is_error: bool
    call_id: str | None
    """The id of a tool call or a hook may be reused. The id of a model call, such as its span's, is not."""
    name: str | None
    size: int = 0


@dataclass(slots=True)
class Step:
    marks: list[EventMark]
    """A step has one or two events, or more for a traced model call whose words came late."""

    @property
    def first(self) -> EventMark:
        return self.marks[0]

    @property
    def result(self) -> EventMark | None:
        return self.marks[-1] if self.marks[-1].event_type in _OPENED_BY else None

    @property
    def kind(self) -> str:
        """Returns the type of event that opens such a step, even if only the result was sent."""
        return _OPENED_BY.get(self.first.event_type, self.first.event_type)

    @property
    def name(self) -> str | None:
        return self.first.name or self.marks[-1].name

    @property
    def is_error(self) -> bool:
        return any(mark.is_error for mark in self.marks)

    @property
    def is_unanswered(self) -> bool:
        return self.marks[-1].event_type in _OPENINGS

    @property
    def took(self) -> timedelta | None:
        return self.marks[-1].ts - self.first.ts if len(self.marks) > 1 else None


def pair_events_into_steps(marks: Iterable[EventMark]) -> list[Step]:
    """Agents reuse call ids, so a result goes to the oldest call that waits in the latest turn that has one."""
    steps: list[Step] = []
    traced: dict[str, Step] = {}
    waiting: defaultdict[tuple[str, str, str | None], list[tuple[int, deque[Step]]]] = defaultdict(list)
    turns: defaultdict[str, int] = defaultdict(int)
    for mark in marks:
        kind = _OPENED_BY.get(mark.event_type, mark.event_type)
        if kind not in _OPENINGS:
            steps.append(Step([mark]))
            continue
        span_id = mark.call_id if kind == "model_request" else None
        if span_id in traced:
            traced[span_id].marks.append(mark)
            traced[span_id].marks.sort(key=lambda one: one.event_type != "model_request")
            continue
        by_turn = waiting[kind, mark.agent_id, None if kind == "model_request" else mark.call_id or mark.name]
        if kind != mark.event_type and by_turn:
            calls = by_turn[-1][1]
            calls.popleft().marks.append(mark)
            if not calls:
                by_turn.pop()
            continue
        steps.append(step := Step([mark]))
        turns[mark.agent_id] += mark.event_type == "model_request"
        if span_id:
            traced[span_id] = step
        elif kind == mark.event_type:
            if not by_turn or by_turn[-1][0] != turns[mark.agent_id]:
                by_turn.append((turns[mark.agent_id], deque()))
            by_turn[-1][1].append(step)
    return steps
