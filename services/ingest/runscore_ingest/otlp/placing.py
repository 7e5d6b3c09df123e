"""Decides which of a trace's spans can become events now, and in which session and under which agent.

An event never moves, so a span is placed only once what lies above it is known, or will never be.
"""

from msgspec import Struct

from runscore_ingest.otlp import duplicate_calls
from runscore_ingest.otlp.span_fields import SpanEventFields, read_span_fields
from runscore_ingest.otlp.span_identity import (
    first_stated_id,
    first_usable_id,
    service_name,
    stated_agent_name,
)
from runscore_ingest.otlp.span_usage import is_embedding, states_token_counts
from runscore_ingest.otlp.tree import SpanTree
from runscore_ingest.otlp.vocabularies import NAMES, langchain
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_STEPS = (Role.AGENT, Role.TOOL)


class SpanPlace(Struct, array_like=True, gc=False):
    parent_id: str
    role: Role
    session_id: str
    agent_id: str
    parent_agent: str | None
    within_agent: bool
    counted: bool
    """This span is a model call that has been counted, or only plumbing lies between it and one above."""
    lacks_request: bool = False
    """This is true of a model call whose messages may yet come as logs."""
    lacks_response: bool = False

    @property
    def is_wordless(self) -> bool:
        return self.lacks_request and self.lacks_response


class SpanPlacer:
    def __init__(self, trace_id: str, tree: SpanTree, placed: dict[str, SpanPlace]):
        self._trace_id = trace_id
        self._tree = tree
        self._roles = tree.roles
        self._placed = placed
        self._first_placed = next(iter(placed.values()), None)
        self._placed_by_parent = {place.parent_id: place for place in reversed(placed.values())}
        self._parents_of_placed_calls = {
            place.parent_id for place in placed.values() if place.role is Role.MODEL
        }
        self._repeats: set[str] = set()
        self.promoted: str | None = None
        self.span_fields: dict[str, SpanEventFields] = {}
        """This holds the event fields of each span that has been placed, by span id."""

    def place_ready_spans(self) -> list[Span]:
        """Adds to `placed`, and returns the spans that it added, each before its children."""
        ready = list(self._tree.with_descendants(self._tree.tops))
        if not (self._placed or any(self._roles[span.span_id] for span in ready)):
            return []
        for span in ready:
            if self._roles[span.span_id] is Role.AGENT and self._only_wraps_agents(span):
                self._roles[span.span_id] = Role.OTHER
        has_agent = any(place.role is Role.AGENT for place in self._placed.values())
        if not (has_agent or any(self._roles[span.span_id] is Role.AGENT for span in ready)):
            self._promote_root_to_agent()
        self._mark_duplicate_calls([span for span in ready if self._roles[span.span_id] is Role.MODEL])
        outside = self._default_session_and_agent(ready)
        for span in ready:
            above = self._placed.get(self._tree.parents.get(span.span_id, span.parent_id))
            place = self._placed[span.span_id] = self._decide_place(span, above, outside)
            if place.role is Role.MODEL:
                place.lacks_request = not self.span_fields[span.span_id].has_request
                place.lacks_response = not self.span_fields[span.span_id].has_response
            else:
                self.span_fields[span.span_id] = read_span_fields(span, place.role)
                self._leave_embedding_to_inner_span(span)
        return ready

    def _leave_embedding_to_inner_span(self, span: Span) -> None:
        closing = self.span_fields[span.span_id].closing
        inner = self._tree.with_descendants([span]) if "embedding" in closing else ()
        if any(
            one is not span and is_embedding(one.attributes) and states_token_counts(one.attributes)
            for one in inner
        ):
            del closing["embedding"]

    def _only_wraps_agents(self, agent: Span) -> bool:
        """A framework's own span around a run has no name, and does nothing but hold agents that have one."""
        if stated_agent_name(agent):
            return False
        nearest = self._tree.nearest_descendants(agent, (*_STEPS, Role.MODEL))
        return bool(nearest) and all(
            self._roles[one.span_id] is Role.AGENT and stated_agent_name(one) for one in nearest
        )

    def _promote_root_to_agent(self) -> None:
        """The root stands for the agent in a trace that has no agent span."""
        roots = [span for span in self._tree.tops if span.is_root]
        for root in roots:
            if any(self._roles[one.span_id] for one in self._tree.with_descendants([root])):
                self.promoted = root.span_id
                return
        if roots and self._placed:
            self.promoted = roots[0].span_id

    def _mark_duplicate_calls(self, calls: list[Span]) -> None:
        """Where spans trace one call, the innermost with tokens stands for the call and gets the others' words."""
        span_fields = self.span_fields
        span_fields.update({span.span_id: read_span_fields(span, Role.MODEL) for span in calls})
        nearest = [(span, self._tree.nearest_descendants(span, (*_STEPS, Role.MODEL))) for span in calls]
        layers = [
            (span, [one for one in below if self._roles[one.span_id] is Role.MODEL])
            for span, below in nearest
        ]
        # Words are handed down through any number of layers, and then up.
        for span, inner in layers:
            if len(inner) == 1:
                duplicate_calls.copy_missing_fields(span_fields[inner[0].span_id], span_fields[span.span_id])
        counting = {span.span_id for span in calls if states_token_counts(span.attributes)}
        for span, inner in reversed(layers):
            if len(inner) == 1:
                duplicate_calls.copy_missing_fields(span_fields[span.span_id], span_fields[inner[0].span_id])
            if span.span_id in self._parents_of_placed_calls or any(one.span_id in counting for one in inner):
                self._repeats.add(span.span_id)
                counting.add(span.span_id)
        nested = {one.span_id for span, inner in layers if span.span_id not in self._repeats for one in inner}
        left_out = self._repeats | nested
        standing = [span for span in calls if span.span_id not in left_out]
        for call, twin in duplicate_calls.find_duplicate_call_pairs(standing, span_fields):
            duplicate_calls.copy_missing_fields(span_fields[call.span_id], span_fields[twin.span_id])
            self._repeats.add(twin.span_id)

    def _is_agent(self, span: Span) -> bool:
        return self._roles[span.span_id] is Role.AGENT or span.span_id == self.promoted

    def _default_session_and_agent(self, ready: list[Span]) -> tuple[str, str]:
        """Spans outside any agent, such as wrappers, go with the trace's first agent."""
        if self._first_placed:
            return self._first_placed.session_id, self._first_placed.agent_id
        if agent := next(filter(self._is_agent, ready), None):
            return self._session_id_for_agent(agent), self._agent_name(agent)
        return first_stated_id(NAMES.session, ready) or self._trace_id, service_name(ready[0]) or "agent"

    def _decide_place(self, span: Span, above: SpanPlace | None, outside: tuple[str, str]) -> SpanPlace:
        role = self._roles[span.span_id] or Role.OTHER
        counted = bool(above and above.counted) and role in (Role.MODEL, Role.OTHER)
        if role is Role.MODEL and (counted or span.span_id in self._repeats):
            role = Role.OTHER
        counted |= role is Role.MODEL
        within = above if above and above.within_agent else None
        if not self._is_agent(span):
            session_id, agent_id = (within.session_id, within.agent_id) if within else outside
            return SpanPlace(span.parent_id, role, session_id, agent_id, None, bool(within), counted)
        if role is Role.OTHER:
            role = Role.AGENT
        name = self._agent_name(span)
        if not within:
            session_id = self._session_id_for_agent(span)
            return SpanPlace(span.parent_id, role, session_id, name, None, True, counted)
        if within.role is Role.AGENT and within.agent_id == name and role is Role.AGENT:
            # The agent is traced twice, so the inner span becomes a plain span.
            return SpanPlace(span.parent_id, Role.OTHER, within.session_id, name, None, True, False)
        return SpanPlace(span.parent_id, role, within.session_id, name, within.agent_id, True, False)

    def _agent_name(self, agent: Span) -> str:
        if agent.span_id == self.promoted or agent.name == langchain.UNNAMED:
            stated = map(agent.attributes.get, ("gen_ai.agent.name", "agent.name"))
            named = first_usable_id(*stated, service_name(agent))
        else:
            named = stated_agent_name(agent)
        return named or first_usable_id(agent.name) or "agent"

    def _session_id_for_agent(self, agent: Span) -> str:
        """The id nearest to the outermost agent wins, because a sub-agent often has a conversation id of its own."""
        for span in self._tree.with_descendants([agent]) if self._placed_by_parent else ():
            if early := self._placed_by_parent.get(span.span_id):
                return early.session_id
        known = self._first_placed and self._first_placed.session_id
        around = self._tree.with_ancestors_and_descendants(agent)
        return first_stated_id(NAMES.session, around) or known or self._trace_id
