"""Folds a session's events into steps: a call with its result, or one event alone."""

from collections import defaultdict, deque
from dataclasses import dataclass
from datetime import timedelta

from runscore_store.events.outline import Mark

_OPENED_BY = {
    "tool_result": "tool_use",
    "model_response": "model_request",
    "hook_completed": "hook_triggered",
}
_OPENINGS = frozenset(_OPENED_BY.values())
_DEEPEST = 4


@dataclass(slots=True)
class Step:
    first: Mark
    result: Mark | None = None

    @property
    def marks(self) -> tuple[Mark, ...]:
        return (self.first, self.result) if self.result else (self.first,)

    @property
    def kind(self) -> str:
        """The type of event that opens such a step, also where only the result was sent."""
        return _OPENED_BY.get(self.first.event_type, self.first.event_type)

    @property
    def is_error(self) -> bool:
        return self.first.is_error or (self.result is not None and self.result.is_error)

    @property
    def is_unanswered(self) -> bool:
        return self.result is None and self.first.event_type in _OPENINGS

    @property
    def took(self) -> timedelta | None:
        return self.result.ts - self.first.ts if self.result else None


def pair(marks: list[Mark]) -> list[Step]:
    """Agents reuse call ids, so a result goes to the oldest call that waits, but not one from an earlier turn."""
    steps: list[Step] = []
    waiting: defaultdict[tuple[str, str, str | None], deque[tuple[int, Step]]] = defaultdict(deque)
    turns: defaultdict[str, int] = defaultdict(int)
    for mark in marks:
        kind = _OPENED_BY.get(mark.event_type, mark.event_type)
        key = kind, mark.agent_id, None if kind == "model_request" else mark.call_id or mark.name
        if kind != mark.event_type and (calls := waiting.get(key)):
            while calls[0][0] < calls[-1][0]:
                calls.popleft()
            calls.popleft()[1].result = mark
            continue
        steps.append(Step(mark))
        turns[mark.agent_id] += mark.event_type == "model_request"
        if mark.event_type in _OPENINGS:
            waiting[key].append((turns[mark.agent_id], steps[-1]))
    return steps


def depth_of(agent: str, own_agent: str, parents: dict[str, list[str]]) -> int:
    """How far to indent an agent's steps. The bound also ends a cycle of parents."""
    depth = 0
    while agent != own_agent and depth < _DEEPEST:
        parent = next((name for name in parents.get(agent, ()) if name != agent and name in parents), None)
        if parent is None:
            break
        agent, depth = parent, depth + 1
    return depth
