"""Folds events into their session's row. The result does not depend on the order in which they arrive."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field

from runscore_contracts.times import EPOCH
from runscore_domain.repeats import Repeated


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
    user_id: str | None = None
    task_id: str | None = None
    # 1 for a model call that has no words, and -1 for the event that brings them later.
    wordless: int = 0
    is_cut: bool = False
    is_traced: bool = False
    repeated: Sequence[Repeated] = ()
    # Set when what it repeats has been taken out of `payload`.
    part_numbers: Sequence[object] | None = None
    whole_size: int | None = None


class Agent(Struct, omit_defaults=True):
    event_count: int = 0
    parents: list[str] = field(default_factory=list)
    ended_at: datetime | None = None
    end_number: int = 0
    has_parent: bool = False
    """One of its parents is another agent of the session."""


NamingRank = tuple[bool, datetime, bool, bool, str, str, str]


def _naming_rank(event: NewEvent) -> NamingRank:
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


def _earliest(known_at: datetime | None, known: str | None, at: datetime, value: str) -> tuple[datetime, str]:
    return min((known_at, known), (at, value)) if known_at and known else (at, value)


class SessionFacts(Struct):
    """What a session's events add up to. These are columns of `sessions`."""

    session_id: str
    agent_id: str = ""
    environment: str = ""
    release: str | None = None
    naming_rank: NamingRank | None = None
    agents: dict[str, Agent] = field(default_factory=dict)
    started_at: datetime = EPOCH
    ended_at: datetime | None = None
    last_event_at: datetime = EPOCH
    event_count: int = 0
    error_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    payload_bytes: int = 0
    user_id: str | None = None
    user_named_at: datetime | None = None
    task_id: str | None = None
    task_named_at: datetime | None = None
    wordless_calls: int = 0
    cut_spans: int = 0
    traced_calls: int | None = None

    def add(self, events: Sequence[NewEvent]) -> int:
        """Counts in events that are new to the session, numbered on from `event_count`.

        Returns the number of the last `agent_end` to arrive that is not a sub-agent's, or 0. It can fall,
        when these events show that an earlier end was a sub-agent's.
        """
        self._add_times([event.ts for event in events])
        self._add_name(min(events, key=_naming_rank))
        for event in events:
            self._add_counts(event)

        for name, agent in self.agents.items():
            agent.has_parent |= any(parent != name and parent in self.agents for parent in agent.parents)
        own_agents = [
            agent for name, agent in self.agents.items() if name == self.agent_id or not agent.has_parent
        ]
        self.ended_at = max((agent.ended_at for agent in own_agents if agent.ended_at), default=None)
        return max(agent.end_number for agent in own_agents)

    def _add_times(self, times: list[datetime]) -> None:
        first, last = min(times), max(times)
        self.started_at = min(self.started_at, first) if self.event_count else first
        self.last_event_at = max(self.last_event_at, last) if self.event_count else last

    def _add_name(self, event: NewEvent) -> None:
        rank = _naming_rank(event)
        if self.naming_rank is None or rank < self.naming_rank:
            self.naming_rank = rank
            self.agent_id, self.environment, self.release = event.agent_id, event.environment, event.release

    def _add_counts(self, event: NewEvent) -> None:
        self.event_count += 1
        self.error_count += event.is_error
        self.payload_bytes += event.size
        self.input_tokens += event.input_tokens or 0
        self.output_tokens += event.output_tokens or 0
        self.wordless_calls += event.wordless
        self.cut_spans += event.is_cut
        if event.is_traced or self.traced_calls is not None:
            self.traced_calls = (self.traced_calls or 0) + (event.event_type == "model_response")
        if event.user_id:
            self.user_named_at, self.user_id = _earliest(
                self.user_named_at, self.user_id, event.ts, event.user_id
            )
        if event.task_id:
            self.task_named_at, self.task_id = _earliest(
                self.task_named_at, self.task_id, event.ts, event.task_id
            )
        agent = self.agents.get(event.agent_id) or self.agents.setdefault(event.agent_id, Agent())
        agent.event_count += 1
        if event.parent_id is not None and event.parent_id not in agent.parents:
            agent.parents.append(event.parent_id)
        if event.event_type == "agent_end":
            agent.ended_at = max(agent.ended_at or event.ts, event.ts)
            agent.end_number = self.event_count
