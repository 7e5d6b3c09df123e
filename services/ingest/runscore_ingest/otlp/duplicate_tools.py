"""Finds the tool spans that only repeat another. One MCP call is traced by a framework, a client and a server."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from runscore_ingest.otlp.attribute_meanings import words_in_name
from runscore_ingest.otlp.span_fields import SpanEventFields
from runscore_ingest.otlp.wire import Span

_LONGEST_KEPT_NAME = 200
_MOST_COMPARED = 32


class TracedTool(Struct, array_like=True, gc=False):
    """Holds what tells a tool's call from others, since its second span may come in a later export."""

    name: str | None
    """A stage of a call, such as its `tool.execution`, has no name."""
    call_id: str | None
    start_ns: int
    end_ns: int
    is_of_mcp: bool

    @classmethod
    def from_span(cls, span: Span, fields: SpanEventFields) -> "TracedTool":
        use = fields.opening
        name, call_id = str(use.get("tool_name")), str(use.get("tool_call_id"))
        is_a_stage = "input" not in use and name == span.name and "tool" in words_in_name(name).split()
        return cls(
            None if is_a_stage else name[-_LONGEST_KEPT_NAME:],
            None if call_id == span.span_id else call_id[-_LONGEST_KEPT_NAME:],
            span.start_ns,
            span.end_ns,
            span.is_of_mcp,
        )

    def is_traced_beside(self, other: "TracedTool") -> bool:
        """The two have the same call id. Agents reuse those, so the spans must also overlap."""
        return self.name == other.name and self.start_ns < other.end_ns and other.start_ns < self.end_ns

    def is_traced_within(self, outer: "TracedTool") -> bool:
        if self.name is None:
            return True
        if self.is_of_mcp:
            # A client may put its server's name before the tool's, and a span's name has MCP's method before it.
            return str(outer.name).endswith(self.name.removeprefix("tools/call "))
        return self.name == outer.name and len({self.call_id, outer.call_id} - {None}) < 2


class DuplicateToolFinder:
    """The span that stands for a call gets what only its duplicates say, in `span_fields`."""

    def __init__(self, spans: list[Span], span_fields: dict[str, SpanEventFields]) -> None:
        """Each of the spans must come before those within it."""
        self._spans = spans
        self._span_fields = span_fields
        self.tools = {span.span_id: TracedTool.from_span(span, span_fields[span.span_id]) for span in spans}
        self.duplicates: set[str] = set()

    def find_nested(
        self, enclosing: Callable[[Span], str | TracedTool | None], stored_within: dict[str, TracedTool]
    ) -> None:
        """The outermost span stands for the call, unless one within it has been stored.

        `enclosing` returns the id of the span around a span, or the tool around it if that has been stored.
        """
        completed = set()
        for span in reversed(self._spans):
            tool, outer = self.tools[span.span_id], enclosing(span)
            if isinstance(outer, str) and self._is_same_call_as_outer(span, outer):
                self.duplicates.add(span.span_id)
                # The last attempt within a call says how the call ended.
                if outer not in completed:
                    self._copy_missing_fields(outer, span.span_id)
                    completed.add(outer)
            elif isinstance(outer, TracedTool) and tool.is_traced_within(outer):
                self.duplicates.add(span.span_id)
            if span.span_id in stored_within and stored_within[span.span_id].is_traced_within(tool):
                self.duplicates.add(span.span_id)

    def _is_same_call_as_outer(self, span: Span, outer_id: str) -> bool:
        tool, outer = self.tools[span.span_id], self.tools.get(outer_id)
        if not (outer and tool.is_traced_within(outer)):
            return False
        # A tool may also call itself, with another input.
        mine, theirs = (self._span_fields[one].opening.get("input") for one in (span.span_id, outer_id))
        return (
            tool.is_of_mcp or bool(tool.call_id and outer.call_id) or None in (mine, theirs) or mine == theirs
        )

    def find_side_by_side(self, stored: Iterable[TracedTool]) -> None:
        """A span that has the call's input stands for the call before one that has not."""
        standing: defaultdict[str | None, list[tuple[str | None, TracedTool]]] = defaultdict(list)
        for tool in stored:
            standing[tool.call_id].append((None, tool))
        for span in sorted(
            self._spans, key=lambda span: "input" not in self._span_fields[span.span_id].opening
        ):
            tool = self.tools[span.span_id]
            if not tool.call_id or span.span_id in self.duplicates:
                continue
            for first_id, first in standing[tool.call_id][-_MOST_COMPARED:]:
                if tool.is_traced_beside(first):
                    self.duplicates.add(span.span_id)
                    if first_id:
                        self._copy_missing_fields(first_id, span.span_id)
                    break
            else:
                standing[tool.call_id].append((span.span_id, tool))

    def _copy_missing_fields(self, span_id: str, twin_id: str) -> None:
        twin = self._span_fields[twin_id]
        self._span_fields[span_id].take_missing(twin, ("input",), ("output", "error", "error_type"))
