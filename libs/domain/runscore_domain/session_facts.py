"""Folds events into their session's row. The result does not depend on the order in which they arrive."""

import itertools
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, field

from runscore_contracts.times import EPOCH
from runscore_domain.new_events import NewEvent
from runscore_domain.profiles import Profile


class AgentFacts(Struct, omit_defaults=True):
    event_count: int = 0
    parents: list[str] = field(default_factory=list)
    ended_at: datetime | None = None
    end_number: int = 0
    outcome: str | None = None
    has_parent: bool = False
    """This is true if one of the agent's parents is another agent of the session."""

    @property
    def end_time_and_outcome(self) -> tuple[datetime, str]:
        return self.ended_at or EPOCH, self.outcome or ""


NamingRank = tuple[bool, datetime, bool, bool, str, str, str]


def _session_naming_rank(event: NewEvent) -> NamingRank:
    """The event with the lowest rank names the session. Ties in time go by content, never by arrival."""
    has_parent = event.parent_id is not None
    is_root_start = event.event_type == "agent_start" and not has_parent
    names = event.agent_id, event.environment, event.release or ""
    return not is_root_start, event.ts, has_parent, event.release is None, *names


class SessionFacts(Profile):
    """Holds what a session's events add up to. The fields are columns of `sessions`."""

    session_id: str
    agent_id: str = ""
    environment: str = ""
    release: str | None = None
    naming_rank: NamingRank | None = None
    agents: dict[str, AgentFacts] = field(default_factory=dict)
    started_at: datetime = EPOCH
    ended_at: datetime | None = None
    last_event_at: datetime = EPOCH
    event_count: int = 0
    error_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    payload_bytes: int = 0
    wordless_calls: int = 0
    cut_spans: int = 0
    traced_calls: int | None = None
    history_tail: int = 0
    """So many events have come as history since the session's last live event."""
    is_imported: bool = False
    """An import made the session, so a later import may add to it."""

    def add_events(self, events: Sequence[NewEvent], numbers: Sequence[int] = ()) -> int:
        """Counts in events that are new to the session, numbered on from `event_count` unless `numbers` says.

        Returns the number of the last `agent_end` to arrive that is not a sub-agent's, or 0. It can fall,
        when these events show that an earlier end was a sub-agent's.
        """
        times = [event.ts for event in events]
        first, last_at = min(times), max(times)
        self.started_at = min(self.started_at, first) if self.event_count else first
        self.last_event_at = max(self.last_event_at, last_at) if self.event_count else last_at
        may_name_it = (event for event in events if event.ts == first or event.event_type == "agent_start")
        self._take_names_if_ranked_first(min(may_name_it, key=_session_naming_rank))
        self.add_to_profile(events, numbers or itertools.count(self.event_count + 1))
        self._add_to_agents(events)
        self._add_counts(events)

        for name, agent in self.agents.items():
            agent.has_parent |= any(parent != name and parent in self.agents for parent in agent.parents)
        own_agents = [
            agent for name, agent in self.agents.items() if name == self.agent_id or not agent.has_parent
        ]
        ended = (agent for agent in own_agents if agent.ended_at)
        last = max(ended, key=lambda agent: agent.end_time_and_outcome, default=AgentFacts())
        # An agent that was stored before outcomes were kept has none, though its session has.
        if last.outcome or last.ended_at != self.ended_at:
            self.ended_at, self.outcome = last.ended_at, last.outcome
        self.update_derived_fields(self.agent_id)
        return max(agent.end_number for agent in own_agents)

    def _take_names_if_ranked_first(self, event: NewEvent) -> None:
        rank = _session_naming_rank(event)
        if self.naming_rank is None or rank < self.naming_rank:
            self.naming_rank = rank
            self.agent_id, self.environment, self.release = event.agent_id, event.environment, event.release

    def _add_to_agents(self, events: Sequence[NewEvent]) -> None:
        for number, event in enumerate(events, self.event_count + 1):
            agent = self.agents.get(event.agent_id) or self.agents.setdefault(event.agent_id, AgentFacts())
            agent.event_count += 1
            if event.parent_id is not None and event.parent_id not in agent.parents:
                agent.parents.append(event.parent_id)
            if event.event_type == "agent_end":
                if (event.ts, event.outcome or "") >= agent.end_time_and_outcome:
                    agent.ended_at, agent.outcome = event.ts, event.outcome
                agent.end_number = number

    def _add_counts(self, events: Sequence[NewEvent]) -> None:
        self.event_count += len(events)
        for event in events:
            self.payload_bytes += event.size
            self.error_count += event.is_error
            self.cut_spans += event.is_cut
            if event.is_traced and self.traced_calls is None:
                self.traced_calls = 0
            if event.event_type == "model_response":
                self.input_tokens += event.input_tokens or 0
                self.output_tokens += event.output_tokens or 0
                self.cached_input_tokens += event.cached_input_tokens
                self.wordless_calls += event.wordless
                if self.traced_calls is not None:
                    self.traced_calls += 1
