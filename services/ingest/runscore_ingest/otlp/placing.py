"""Decides which of a trace's spans can become events now, and in which session and under which agent.

An event never moves, so a span is placed only once what lies above it is known, or will never be.
"""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from runscore_contracts.conversation.turns import TITLE_PURPOSE
from runscore_ingest.otlp import duplicate_calls
from runscore_ingest.otlp.duplicate_tools import DuplicateToolFinder, TracedTool
from runscore_ingest.otlp.missing_words import CallWords, LogTopic
from runscore_ingest.otlp.span_fields import SpanEventFields, read_span_fields
from runscore_ingest.otlp.span_identity import (
    first_usable_id,
    is_step_of_an_agent,
    service_name,
    stated_agent_name,
    stated_models,
    stated_session_id,
)
from runscore_ingest.otlp.span_usage import is_embedding, states_token_counts
from runscore_ingest.otlp.title_calls import only_writes_a_title
from runscore_ingest.otlp.tree import SpanTree
from runscore_ingest.otlp.vocabularies import NAMES, gemini_cli, langchain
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
    """This is true of a model call whose reply, or a part of whose usage, may yet come as logs.

    It is also true of a nameless agent with nothing in it, which may yet turn out only to wrap others.
    """
    has_inferred_words: bool = False
    """The call's words were taken from the spans around it."""
    call_without_tokens: str | None = None
    """This is the id of the counted call that this span is or lies within, while no span has given its tokens."""
    tool: TracedTool | None = None
    """This is the tool call that this span is, or that only plumbing lies between it and."""

    @property
    def is_wordless(self) -> bool:
        return self.lacks_request and self.lacks_response and not self.has_inferred_words


class SpanPlacer:
    def __init__(self, trace_id: str, tree: SpanTree, placed: dict[str, SpanPlace]):
        self._trace_id = trace_id
        self._tree = tree
        self._roles = tree.roles
        self._placed = placed
        self._first_placed = next(iter(placed.values()), None)
        self._placed_by_parent = {place.parent_id: place for place in reversed(placed.values())}
        self._repeats: set[str] = set()
        self._tools: dict[str, TracedTool] = {}
        self.promoted: str | None = None
        self.late_usage: dict[str, str] = {}
        """This maps each span that brings a stored call's tokens to that call's id."""
        self.unmatched_logs: list[Span] = []
        """These logs have been placed, but their calls were not among the ready spans."""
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
        ready = [self._as_call_if_it_has_tokens(span) for span in ready]
        has_agent = any(place.role is Role.AGENT for place in self._placed.values())
        if not (has_agent or self._with_role(Role.AGENT, ready)):
            self._promote_root_to_agent()
        self._mark_duplicate_calls(self._with_role(Role.MODEL, ready))
        self._mark_duplicate_tools(self._with_role(Role.TOOL, ready))
        outside = self._default_session_and_agent(ready)
        for span in ready:
            above = self._place_above(span)
            place = self._placed[span.span_id] = self._decide_place(span, above, outside)
            self._note_enclosing_calls(span, place, above)
            if place.role not in (Role.MODEL, Role.TOOL):
                self.span_fields[span.span_id] = read_span_fields(span, place.role)
                self._leave_embedding_to_inner_span(span)
            if self._roles[span.span_id] is Role.AGENT and not stated_agent_name(span):
                place.lacks_response = not self._tree.nearest_descendants(span, (*_STEPS, Role.MODEL))
        self._complete_calls(ready, outside)
        return [self._ending_with_its_work(span) if span.span_id == self.promoted else span for span in ready]

    def _with_role(self, role: Role, spans: list[Span]) -> list[Span]:
        return [span for span in spans if self._roles[span.span_id] is role]

    def _place_above(self, span: Span) -> SpanPlace | None:
        return self._placed.get(self._tree.parents.get(span.span_id, span.parent_id))

    def _as_call_if_it_has_tokens(self, span: Span) -> Span:
        """Codex has a call's tokens on the span of its stream's last event, and the model on a span around that."""
        if self._roles[span.span_id] or "gen_ai.usage.output_tokens" not in span.attributes:
            return span
        around = next(filter(stated_models, self._tree.ancestors(span)), None)
        if around is None or self._roles[around.span_id] not in (None, Role.MODEL):
            return span
        self._roles[span.span_id] = Role.MODEL
        within = self._tree.with_descendants([around])
        is_only_call = not any(
            "gen_ai.usage.output_tokens" in one.attributes for one in within if one is not span
        )
        attributes = {**span.attributes, "gen_ai.request.model": stated_models(around)[0]}
        return replace(span, attributes=attributes, start_ns=(around if is_only_call else span).start_ns)

    def _ending_with_its_work(self, root: Span) -> Span:
        """A request may only start a run, and end long before it."""
        return replace(root, end_ns=max(one.end_ns for one in self._tree.with_descendants([root])))

    def _note_enclosing_calls(self, span: Span, place: SpanPlace, above: SpanPlace | None) -> None:
        if place.role is Role.TOOL:
            place.tool = self._tools[span.span_id]
        elif place.role is Role.MODEL:
            place.call_without_tokens = None if self.span_fields[span.span_id].has_tokens else span.span_id
        elif place.role is Role.OTHER and above:
            place.tool = above.tool
            place.call_without_tokens = above.call_without_tokens if place.counted else None
            is_inner_twin = self._roles[span.span_id] is Role.MODEL and span.span_id not in self._repeats
            if place.call_without_tokens and is_inner_twin and self.span_fields[span.span_id].has_tokens:
                self.late_usage[span.span_id], place.call_without_tokens = place.call_without_tokens, None

    def _complete_calls(self, ready: list[Span], outside: tuple[str, str]) -> None:
        """Gives the calls the words that logs and the spans around them have, and notes what they still lack."""
        by_role: defaultdict[Role, list[Span]] = defaultdict(list)
        for span in sorted(ready, key=lambda span: span.start_ns):
            by_role[self._placed[span.span_id].role].append(span)
        calls, logs = by_role[Role.MODEL], self._place_logs(ready, outside)
        agent_ids = {span.span_id: self._placed[span.span_id].agent_id for span in (*ready, *logs)}
        words = CallWords(by_role, agent_ids, self.span_fields)
        self.unmatched_logs = words.add_results(logs)
        has_logged_usage = any(log.name == LogTopic.USAGE for log in logs)
        for span in calls:
            place, fields = self._placed[span.span_id], self.span_fields[span.span_id]
            awaits_usage = gemini_cli.is_model_call(span.attributes) and not has_logged_usage
            place.lacks_request = not fields.has_request
            place.lacks_response = awaits_usage or not fields.has_response
        words.complete_only_call()
        self.unmatched_logs += words.add_prompts_and_tool_calls(logs)
        for span in calls:
            place, fields = self._placed[span.span_id], self.span_fields[span.span_id]
            place.has_inferred_words = fields.has_request or fields.has_response
            if only_writes_a_title(fields):
                self._mark_title_call(span)

    def _place_logs(self, ready: list[Span], outside: tuple[str, str]) -> list[Span]:
        """A log that was written after all the ready spans had ended waits, unless its own span has been placed."""
        if not self._tree.logs:
            return []
        until_ns = max((span.end_ns for span in ready), default=0)
        logs = [
            log
            for log in self._tree.logs
            if log.start_ns <= until_ns or log.parent_id in self._placed or self._tree.takes_every_log
        ]
        for log in logs:
            above = self._placed.get(log.parent_id)
            where = (above.session_id, above.agent_id) if above else outside
            self._placed[log.span_id] = SpanPlace("log", Role.OTHER, *where, None, False, False)
        return logs

    def _mark_title_call(self, call: Span) -> None:
        """An agent's span that holds only this call has the same words, and loses them."""
        for fields in self.span_fields[call.span_id]:
            fields["purpose"] = TITLE_PURPOSE
        agent = next(filter(self._is_agent, self._tree.ancestors(call)), None)
        if agent and len(self._tree.nearest_descendants(agent, (*_STEPS, Role.MODEL))) == 1:
            self.span_fields[agent.span_id].opening.pop("goal", None)
            self.span_fields[agent.span_id].closing.pop("summary", None)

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
            if roles := {self._roles[one.span_id] for one in self._tree.with_descendants([root])} - {None}:
                only_runs_tools = Role.MODEL not in roles and is_step_of_an_agent(root)
                self.promoted = None if only_runs_tools else root.span_id
                return
        if roots and self._placed:
            self.promoted = roots[0].span_id

    def _mark_duplicate_calls(self, calls: list[Span]) -> None:
        """Where spans trace one call, the innermost with tokens stands for the call and gets the others' words."""
        span_fields = self.span_fields
        span_fields.update({span.span_id: read_span_fields(span, Role.MODEL) for span in calls})
        counting = {span.span_id for span in calls if span_fields[span.span_id].has_tokens}
        nearest = [(span, self._tree.nearest_descendants(span, (*_STEPS, Role.MODEL))) for span in calls]
        layers = [
            (span, [one for one in below if self._roles[one.span_id] is Role.MODEL])
            for span, below in nearest
        ]
        # Words are handed down through any number of layers, and then up.
        for span, inner in layers:
            if len(inner) == 1:
                duplicate_calls.copy_missing_fields(span_fields[inner[0].span_id], span_fields[span.span_id])
        around_placed = self._spans_around_placed(Role.MODEL)
        for span, inner in reversed(layers):
            if len(inner) == 1:
                duplicate_calls.copy_missing_fields(span_fields[span.span_id], span_fields[inner[0].span_id])
            if span.span_id in around_placed or any(one.span_id in counting for one in inner):
                self._repeats.add(span.span_id)
                counting.add(span.span_id)
        nested = {one.span_id for span, inner in layers if span.span_id not in self._repeats for one in inner}
        left_out = self._repeats | nested
        standing = [span for span in calls if span.span_id not in left_out]
        for call, twin in duplicate_calls.find_duplicate_call_pairs(standing, span_fields):
            duplicate_calls.copy_missing_fields(span_fields[call.span_id], span_fields[twin.span_id])
            self._repeats.add(twin.span_id)

    def _spans_around_placed(self, role: Role) -> dict[str, SpanPlace]:
        """Maps each span that has come after a call within it to that call, if only plumbing lies between them."""
        around: dict[str, SpanPlace] = {}
        for call in (place for place in self._placed.values() if place.role is role):
            span_id = call.parent_id
            while span_id and span_id not in around:
                between = self._placed.get(span_id)
                if (between.role if between else self._roles.get(span_id)) not in (None, Role.OTHER, role):
                    break
                around[span_id] = call
                span_id = between.parent_id if between else self._tree.parents.get(span_id, "")
        return around

    def _mark_duplicate_tools(self, spans: list[Span]) -> None:
        if not spans:
            return
        self.span_fields.update({span.span_id: read_span_fields(span, Role.TOOL) for span in spans})
        finder = DuplicateToolFinder(spans, self.span_fields)
        around_placed = self._spans_around_placed(Role.TOOL)
        finder.find_nested(
            self._enclosing_step, {span_id: one.tool for span_id, one in around_placed.items() if one.tool}
        )
        finder.find_side_by_side(
            one.tool for one in self._placed.values() if one.tool and one.role is Role.TOOL
        )
        self._tools = finder.tools
        self._repeats |= finder.duplicates

    def _enclosing_step(self, span: Span) -> str | TracedTool | None:
        """Returns the id of the nearest ready span around this one that is not plumbing, or else the stored tool."""
        top = span
        for top in self._tree.ancestors(span):
            if self._roles[top.span_id] not in (None, Role.OTHER):
                return top.span_id
        above = self._placed.get(top.parent_id)
        return above.tool if above else None

    def _is_agent(self, span: Span) -> bool:
        return self._roles[span.span_id] is Role.AGENT or span.span_id == self.promoted

    def _default_session_and_agent(self, ready: list[Span]) -> tuple[str, str]:
        """Spans outside any agent, such as wrappers, go with the trace's first agent."""
        if self._first_placed:
            return self._first_placed.session_id, self._first_placed.agent_id
        if agent := next(filter(self._is_agent, ready), None):
            return self._session_id_for_agent(agent), self._agent_name(agent)
        name = first_usable_id(ready[0].attributes.get("gen_ai.agent.name"), service_name(ready[0]))
        return stated_session_id(ready) or self._trace_id, name or "agent"

    def _decide_place(self, span: Span, above: SpanPlace | None, outside: tuple[str, str]) -> SpanPlace:
        role = self._roles[span.span_id] or Role.OTHER
        counted = bool(above and above.counted) and role in (Role.MODEL, Role.OTHER)
        if (role is Role.MODEL and counted) or span.span_id in self._repeats:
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
            is_a_function = self._roles[agent.span_id] in (None, Role.OTHER) and any(
                map(agent.attributes.get, NAMES.marks_of_a_function)
            )
            named = first_usable_id(*stated, agent.name if is_a_function else None, service_name(agent))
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
        return stated_session_id(around) or known or self._trace_id
