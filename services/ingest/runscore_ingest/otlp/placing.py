"""Decides which of a trace's spans can become events now, and in which session and under which agent.

An event never moves, so a span is placed only once what lies above it is known, or will never be.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec import Struct

from runscore_contracts.limits import MAX_ID_BYTES
from runscore_ingest.otlp.conventions import Role, has_usage, role_of
from runscore_ingest.otlp.wire import Span


class Place(Struct, array_like=True, gc=False):
    parent_id: str
    role: Role
    session_id: str
    agent_id: str
    parent_agent: str | None
    within_agent: bool
    counted: bool
    """This span is a model call that has been counted, or only plumbing lies between it and one above."""


def usable_id(*candidates: object) -> str | None:
    for value in candidates:
        text = str(value) if type(value) in (str, int) else ""
        if text not in ("", ".", "..") and "\0" not in text and len(text.encode()) <= MAX_ID_BYTES:
            return text
    return None


class Placer:
    def __init__(
        self, trace_id: str, spans: dict[str, Span], placed: dict[str, Place], *, give_up_waiting: bool
    ):
        self._trace_id = trace_id
        self._spans = spans
        self._placed = placed
        self._roles = {span_id: role_of(span) for span_id, span in spans.items()}
        self._children: defaultdict[str, list[Span]] = defaultdict(list)
        in_order = sorted(spans.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id))
        # Once the whole trace's root has come, a span whose parent has not is not going to get one.
        root = next((span for span in in_order if not span.parent_id), None)
        self._tops: list[Span] = []
        self.promoted: str | None = None
        for span in in_order:
            is_known = span.parent_id in spans or span.parent_id in placed
            if span.parent_id in spans or (root and span.parent_id and not is_known):
                self._children[span.parent_id if is_known or not root else root.span_id].append(span)
            elif is_known or span.is_root or give_up_waiting:
                self._tops.append(span)
        if give_up_waiting:
            # Spans that are their own ancestors hang from nothing.
            reached = {span.span_id for span in self._below(self._tops)}
            self._tops += [span for span in in_order if span.span_id not in reached]

    def _below(self, tops: Iterable[Span], stop_at: tuple[Role, ...] = ()) -> Iterator[Span]:
        """The spans and their descendants, each before its children."""
        stack, seen = list(tops)[::-1], set()
        while stack:
            if (span := stack.pop()).span_id not in seen:
                seen.add(span.span_id)
                yield span
                if self._roles[span.span_id] not in stop_at:
                    stack += reversed(self._children[span.span_id])

    def place(self) -> list[Span]:
        """Adds to `placed`, and returns the spans that it added, each before its children."""
        ready = list(self._below(self._tops))
        if not (self._placed or any(self._roles[span.span_id] for span in ready)):
            return []
        has_agent = any(place.role is Role.AGENT for place in self._placed.values())
        if not (has_agent or any(self._roles[span.span_id] is Role.AGENT for span in ready)):
            self._promote_a_root()
        outside = self._outside_any_agent(ready)
        parents = {child.span_id: parent for parent, children in self._children.items() for child in children}
        for span in ready:
            above = self._placed.get(parents.get(span.span_id, span.parent_id))
            self._placed[span.span_id] = self._place(span, above, outside)
        return ready

    def _promote_a_root(self) -> None:
        """With no agent span, the root is the agent."""
        roots = [span for span in self._tops if span.is_root]
        root = next(
            (top for top in roots if any(self._roles[one.span_id] for one in self._below([top]))), None
        )
        if root := root or (roots[0] if roots and self._placed else None):
            self.promoted = root.span_id

    def _is_agent(self, span: Span) -> bool:
        return self._roles[span.span_id] is Role.AGENT or span.span_id == self.promoted

    def _outside_any_agent(self, ready: list[Span]) -> tuple[str, str]:
        """Wrappers and the like go with the trace's first agent."""
        if self._placed:
            first = next(iter(self._placed.values()))
            return first.session_id, first.agent_id
        if agent := next(filter(self._is_agent, ready), None):
            return self._session_of(agent), self._name_of(agent)
        return _stated_session(ready) or self._trace_id, _service_of(ready[0]) or "agent"

    def _place(self, span: Span, above: Place | None, outside: tuple[str, str]) -> Place:
        role = self._roles[span.span_id] or Role.OTHER
        counted = bool(above and above.counted) and role in (Role.MODEL, Role.OTHER)
        if role is Role.MODEL:
            role, counted = (
                (Role.OTHER, counted) if counted or self._wraps_a_counted_call(span) else (role, True)
            )
        within = above if above and above.within_agent else None
        if not self._is_agent(span):
            session_id, agent_id = (within.session_id, within.agent_id) if within else outside
            return Place(span.parent_id, role, session_id, agent_id, None, bool(within), counted)
        if role is Role.OTHER:
            role = Role.AGENT
        if within:
            return Place(
                span.parent_id, role, within.session_id, self._name_of(span), within.agent_id, True, False
            )
        return Place(span.parent_id, role, self._session_of(span), self._name_of(span), None, True, counted)

    def _wraps_a_counted_call(self, span: Span) -> bool:
        """Two instrumentations may both trace one call. The inner span stands for it, if it has the tokens."""
        inner = self._below(self._children[span.span_id], stop_at=(Role.AGENT, Role.TOOL))
        if any(self._roles[one.span_id] is Role.MODEL and has_usage(one) for one in inner):
            return True
        return span.span_id in self._parents_of_placed_calls

    @cached_property
    def _parents_of_placed_calls(self) -> set[str]:
        return {
            place.parent_id
            for span_id, place in self._placed.items()
            if place.role is Role.MODEL and span_id not in self._spans
        }

    def _name_of(self, agent: Span) -> str:
        get = agent.attributes.get
        service = _service_of(agent) if agent.span_id == self.promoted else None
        return (
            usable_id(
                get("gen_ai.agent.name"), get("agent.name"), service, agent.name.removeprefix("invoke_agent ")
            )
            or "agent"
        )

    def _session_of(self, agent: Span) -> str:
        """A sub-agent often has a conversation id of its own, so the nearest to the outermost agent wins."""
        below = list(self._below([agent]))
        ids = {span.span_id for span in below}
        if early := next(
            (one for name, one in self._placed.items() if one.parent_id in ids and name not in ids), None
        ):
            return early.session_id
        above: dict[str, Span] = {}
        span = agent
        while span.parent_id in self._spans and span.parent_id not in above:
            span = above[span.parent_id] = self._spans[span.parent_id]
        known = next(
            (place.session_id for name, place in self._placed.items() if name not in self._spans), None
        )
        return _stated_session([agent, *above.values(), *below]) or known or self._trace_id


def _stated_session(spans: list[Span]) -> str | None:
    stated = (
        span.attributes.get(name) for name in ("session.id", "gen_ai.conversation.id") for span in spans
    )
    return usable_id(*filter(None, stated), spans[0].resource.get("session.id"))


def _service_of(span: Span) -> str | None:
    name = usable_id(span.resource.get("service.name"))
    return None if not name or name.startswith("unknown_service") else name
