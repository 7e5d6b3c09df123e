"""Arranges the spans of a trace that are not events yet as a tree."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from runscore_ingest.otlp.span_identity import span_role
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span


class SpanTree:
    def __init__(self, spans: dict[str, Span], placed: Container[str], *, give_up_waiting: bool) -> None:
        self._spans = spans
        self._children: defaultdict[str, list[Span]] = defaultdict(list)
        self.roles = {span_id: span_role(span) for span_id, span in spans.items()}
        self.parents: dict[str, str] = {}
        self.tops: list[Span] = []
        """These spans can be placed now, with all that lies below them."""
        in_order = sorted(spans.values(), key=lambda span: (span.start_ns, -span.end_ns, span.span_id))
        # Once the whole trace's root has come, a span whose parent has not is not going to get one.
        root = next((span for span in in_order if not span.parent_id), None)
        self.logs = [span for span in in_order if span.is_log]
        """These are about calls, wherever in the trace they were written, and so are not in the tree."""
        # A trace that is held for a log to meet has no other call, so the log's time does not matter.
        self.takes_every_log = give_up_waiting or any(span.own_trace_id for span in in_order)
        in_order = [span for span in in_order if not span.is_log]
        orphans = []
        for span in in_order:
            if span.parent_id in spans:
                self._attach_to_parent(span, span.parent_id)
            elif root and span.parent_id and span.parent_id not in placed:
                # Work that outlives the root is another matter, since its parents have yet to end.
                if span.start_ns <= root.end_ns or span.is_root or give_up_waiting:
                    orphans.append(span)
            elif span.parent_id in placed or span.is_root or give_up_waiting:
                self.tops.append(span)
        if root and orphans:
            self._attach_orphans(orphans, root)
        if give_up_waiting:
            # Spans that are their own ancestors become tops, because they hang from nothing.
            reached = {span.span_id for span in self.with_descendants(self.tops)}
            self.tops += [span for span in in_order if span.span_id not in reached]

    def _attach_to_parent(self, span: Span, parent_id: str) -> None:
        self._children[parent_id].append(span)
        self.parents[span.span_id] = parent_id

    def _attach_orphans(self, orphans: list[Span], root: Span) -> None:
        """Each orphan goes under the outermost agent that was running when it started, or else under the root.

        An MCP server's span goes under the tool that was running.
        """
        agents = sorted(self.nearest_descendants(root, (Role.AGENT,)), key=lambda agent: agent.start_ns)
        starts = [] if self.roles[root.span_id] is Role.AGENT else [agent.start_ns for agent in agents]
        tools = self.nearest_descendants(root, (Role.TOOL,)) if any(one.is_of_mcp for one in orphans) else []
        for span in orphans:
            callers = (
                tool for tool in tools if span.is_of_mcp and tool.start_ns <= span.start_ns < tool.end_ns
            )
            if caller := next(callers, None):
                self._attach_to_parent(span, caller.span_id)
                continue
            earlier = bisect_right(starts, span.start_ns)
            was_running = earlier and span.start_ns < agents[earlier - 1].end_ns
            self._attach_to_parent(span, (agents[earlier - 1] if was_running else root).span_id)

    def with_descendants(self, tops: Iterable[Span], stop_at: tuple[Role, ...] = ()) -> Iterator[Span]:
        """Yields each span before its children."""
        stack, seen = list(tops)[::-1], set()
        while stack:
            if (span := stack.pop()).span_id not in seen:
                seen.add(span.span_id)
                yield span
                if span.span_id in self._children and self.roles[span.span_id] not in stop_at:
                    stack += reversed(self._children[span.span_id])

    def nearest_descendants(self, span: Span, roles: tuple[Role, ...]) -> list[Span]:
        if span.span_id not in self._children:
            return []
        within = self.with_descendants(self._children[span.span_id], stop_at=roles)
        return [one for one in within if self.roles[one.span_id] in roles and one is not span]

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yields the span's parent first."""
        seen = {span.span_id}
        while (parent_id := self.parents.get(span.span_id)) and parent_id not in seen:
            seen.add(parent_id)
            yield (span := self._spans[parent_id])

    def with_ancestors_and_descendants(self, span: Span) -> list[Span]:
        """Returns the span, then its ancestors, then its descendants."""
        return [span, *self.ancestors(span), *self.with_descendants(self._children.get(span.span_id, ()))]
