"""Folds events into their session's row. The result does not depend on the order in which they arrive."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field


class NewEvent(Struct, gc=False):
    """An event that has passed ingest's checks."""

    ts: datetime
    fingerprint: str
    session_id: str
    agent_id: str
    event_type: str
    environment: str
    payload: str
    size: int
    is_error: bool = False
    parent_id: str | None = None
    release: str | None = None
    error_type: str | None = None
    model: str | None = None
    tool_name: str | None = None
    hook_name: str | None = None
    trigger_event: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    stated_window: int | None = None
    call_id: str | None = None


class Agent(Struct, omit_defaults=True):
    event_count: int = 0
    parents: list[str] = field(default_factory=list)
    ended_at: datetime | None = None
    end_number: int = 0


Origin = tuple[bool, datetime, bool, bool, str, str, str]


def _rank(event: NewEvent) -> Origin:
    """Lowest for the event that names the session. Ties in time go by content, never by arrival."""
    has_parent = event.parent_id is not None
    is_root_start = event.event_type == "agent_start" and not has_parent
    return (
        not is_root_start,
        event.ts,
        has_parent,
        event.release is None,
        event.agent_id,
        event.environment,
        event.release or "",
    )


class SessionState(Struct):
    """The columns of `sessions` that ingest reads or writes."""

    session_id: str
    agent_id: str
    environment: str
    release: str | None
    origin: Origin | None
    agents: dict[str, Agent]
    started_at: datetime
    ended_at: datetime | None
    last_event_at: datetime
    event_count: int
    error_count: int
    input_tokens: int
    output_tokens: int
    payload_bytes: int
    seen_count: int
    earliest_unseen_at: datetime | None
    end_waiting: bool
    watched: bool
    traceparent: str | None

    def add(self, events: Sequence[NewEvent], *, in_flight: bool, evaluator_set: bool) -> None:
        """Count in events that are new to the session, numbered on from `event_count`."""
        count_before = self.event_count
        self._add_times([event.ts for event in events])
        self._add_origin(min(events, key=_rank))
        for event in events:
            self._add_counts(event)

        ends = [agent for name, agent in self.agents.items() if not self._is_sub_agent(name)]
        self.ended_at = max((agent.ended_at for agent in ends if agent.ended_at), default=None)
        end_number = max(agent.end_number for agent in ends)
        if end_number > count_before and evaluator_set and not in_flight:
            self.end_waiting = True
        # These events may have shown that the waiting end was a sub-agent's.
        self.end_waiting &= end_number > self.seen_count
        self.watched |= evaluator_set

    def _add_times(self, times: list[datetime]) -> None:
        first, last = min(times), max(times)
        self.started_at = min(self.started_at, first) if self.event_count else first
        self.last_event_at = max(self.last_event_at, last) if self.event_count else last
        self.earliest_unseen_at = min(self.earliest_unseen_at or first, first)

    def _add_origin(self, event: NewEvent) -> None:
        rank = _rank(event)
        if self.origin is None or rank < self.origin:
            self.origin = rank
            self.agent_id, self.environment, self.release = event.agent_id, event.environment, event.release

    def _add_counts(self, event: NewEvent) -> None:
        self.event_count += 1
        self.error_count += event.is_error
        self.payload_bytes += event.size
        self.input_tokens += event.input_tokens or 0
        self.output_tokens += event.output_tokens or 0
        agent = self.agents.get(event.agent_id) or self.agents.setdefault(event.agent_id, Agent())
        agent.event_count += 1
        if event.parent_id is not None and event.parent_id not in agent.parents:
            agent.parents.append(event.parent_id)
        if event.event_type == "agent_end":
            agent.ended_at = max(agent.ended_at or event.ts, event.ts)
            agent.end_number = self.event_count

    def _is_sub_agent(self, name: str) -> bool:
        parents = self.agents[name].parents
        return name != self.agent_id and any(parent != name and parent in self.agents for parent in parents)
