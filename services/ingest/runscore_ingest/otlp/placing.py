"""Decides which of a trace's spans can become events now, and in which session and under which agent.

An event never moves, so a span is placed only once what lies above it is known, or will never be.
"""

from msgspec import Struct

from runscore_ingest.otlp import twins
from runscore_ingest.otlp.describing import Told, describe
from runscore_ingest.otlp.identifying import has_usage, service_of, stated, stated_name, usable_id
from runscore_ingest.otlp.tree import Tree
from runscore_ingest.otlp.vocabularies import NAMES, langchain
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_STEPS = (Role.AGENT, Role.TOOL)


class Place(Struct, array_like=True, gc=False):
    parent_id: str
    role: Role
    session_id: str
    agent_id: str
    parent_agent: str | None
    within_agent: bool
    counted: bool
    """This span is a model call that has been counted, or only plumbing lies between it and one above."""
    lacks_request: bool = False
    """It is a model call whose messages may yet come as logs."""
    lacks_response: bool = False

    @property
    def is_wordless(self) -> bool:
        return self.lacks_request and self.lacks_response


class Placer:
    def __init__(self, trace_id: str, tree: Tree, placed: dict[str, Place]):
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
        self.told: dict[str, Told] = {}
        """What each span that has been placed says."""

    def place(self) -> list[Span]:
        """Adds to `placed`, and returns the spans that it added, each before its children."""
        ready = list(self._tree.below(self._tree.tops))
        if not (self._placed or any(self._roles[span.span_id] for span in ready)):
            return []
        for span in ready:
            if self._roles[span.span_id] is Role.AGENT and self._only_wraps_agents(span):
                self._roles[span.span_id] = Role.OTHER
        has_agent = any(place.role is Role.AGENT for place in self._placed.values())
        if not (has_agent or any(self._roles[span.span_id] is Role.AGENT for span in ready)):
            self._promote_a_root()
        self._find_repeats([span for span in ready if self._roles[span.span_id] is Role.MODEL])
        outside = self._outside_any_agent(ready)
        for span in ready:
            above = self._placed.get(self._tree.parents.get(span.span_id, span.parent_id))
            place = self._placed[span.span_id] = self._place(span, above, outside)
            if place.role is Role.MODEL:
                told = self.told[span.span_id]
                place.lacks_request, place.lacks_response = not told.has_request, not told.has_response
            else:
                self.told[span.span_id] = describe(span, place.role)
        return ready

    def _only_wraps_agents(self, agent: Span) -> bool:
        """A framework's own span around a run has no name, and does nothing but hold agents that have one."""
        if stated_name(agent):
            return False
        nearest = self._tree.nearest_below(agent, (*_STEPS, Role.MODEL))
        return bool(nearest) and all(
            self._roles[one.span_id] is Role.AGENT and stated_name(one) for one in nearest
        )

    def _promote_a_root(self) -> None:
        """With no agent span, the root is the agent."""
        roots = [span for span in self._tree.tops if span.is_root]
        root = next(
            (top for top in roots if any(self._roles[one.span_id] for one in self._tree.below([top]))), None
        )
        if root := root or (roots[0] if roots and self._placed else None):
            self.promoted = root.span_id

    def _find_repeats(self, calls: list[Span]) -> None:
        """Of two spans of one call, the innermost that has the tokens stands for it, and gets the other's words."""
        told = self.told
        told.update({span.span_id: describe(span, Role.MODEL) for span in calls})
        nearest = [(span, self._tree.nearest_below(span, (*_STEPS, Role.MODEL))) for span in calls]
        layers = [
            (span, [one for one in below if self._roles[one.span_id] is Role.MODEL])
            for span, below in nearest
        ]
        # Words are handed down through any number of layers, and then up.
        for span, inner in layers:
            if len(inner) == 1:
                twins.borrow(told[inner[0].span_id], told[span.span_id])
        counting = {span.span_id for span in calls if has_usage(span)}
        for span, inner in reversed(layers):
            if len(inner) == 1:
                twins.borrow(told[span.span_id], told[inner[0].span_id])
            if span.span_id in self._parents_of_placed_calls or any(one.span_id in counting for one in inner):
                self._repeats.add(span.span_id)
                counting.add(span.span_id)
        nested = {one.span_id for span, inner in layers if span.span_id not in self._repeats for one in inner}
        standing = [
            span for span in calls if span.span_id not in self._repeats and span.span_id not in nested
        ]
        for call, twin in twins.side_by_side(standing, told):
            twins.borrow(told[call.span_id], told[twin.span_id])
            self._repeats.add(twin.span_id)

    def _is_agent(self, span: Span) -> bool:
        return self._roles[span.span_id] is Role.AGENT or span.span_id == self.promoted

    def _outside_any_agent(self, ready: list[Span]) -> tuple[str, str]:
        """Wrappers and the like go with the trace's first agent."""
        if self._first_placed:
            return self._first_placed.session_id, self._first_placed.agent_id
        if agent := next(filter(self._is_agent, ready), None):
            return self._session_of(agent), self._name_of(agent)
        return stated(NAMES.session, ready) or self._trace_id, service_of(ready[0]) or "agent"

    def _place(self, span: Span, above: Place | None, outside: tuple[str, str]) -> Place:
        role = self._roles[span.span_id] or Role.OTHER
        counted = bool(above and above.counted) and role in (Role.MODEL, Role.OTHER)
        if role is Role.MODEL and (counted or span.span_id in self._repeats):
            role = Role.OTHER
        counted |= role is Role.MODEL
        within = above if above and above.within_agent else None
        if not self._is_agent(span):
            session_id, agent_id = (within.session_id, within.agent_id) if within else outside
            return Place(span.parent_id, role, session_id, agent_id, None, bool(within), counted)
        if role is Role.OTHER:
            role = Role.AGENT
        name = self._name_of(span)
        if not within:
            return Place(span.parent_id, role, self._session_of(span), name, None, True, counted)
        if within.role is Role.AGENT and within.agent_id == name and role is Role.AGENT:
            # One agent that is traced twice.
            return Place(span.parent_id, Role.OTHER, within.session_id, name, None, True, False)
        return Place(span.parent_id, role, within.session_id, name, within.agent_id, True, False)

    def _name_of(self, agent: Span) -> str:
        if agent.span_id == self.promoted or agent.name == langchain.UNNAMED:
            named = usable_id(
                *map(agent.attributes.get, ("gen_ai.agent.name", "agent.name")), service_of(agent)
            )
        else:
            named = stated_name(agent)
        return named or usable_id(agent.name) or "agent"

    def _session_of(self, agent: Span) -> str:
        """A sub-agent often has a conversation id of its own, so the nearest to the outermost agent wins."""
        for span in self._tree.below([agent]) if self._placed_by_parent else ():
            if early := self._placed_by_parent.get(span.span_id):
                return early.session_id
        known = self._first_placed and self._first_placed.session_id
        return stated(NAMES.session, self._tree.around(agent)) or known or self._trace_id
