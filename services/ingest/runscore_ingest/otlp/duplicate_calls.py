"""Finds the spans that only repeat another, as when two instrumentations trace one call."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from runscore_contracts.conversation.messages import first_present_value
from runscore_ingest.events.model_calls import is_usage_field
from runscore_ingest.otlp.attribute_meanings import words_in_name
from runscore_ingest.otlp.span_fields import REQUEST_WORDS, RESPONSE_WORDS, SpanEventFields
from runscore_ingest.otlp.span_identity import stated_models
from runscore_ingest.otlp.vocabularies import NAMES
from runscore_ingest.otlp.wire import Span

_MOST_COMPARED = 8
_PROVIDER_OR_VERSION = re.compile(r"^.*/|[-@](?:latest|\d{4}-\d\d-\d\d|\d{8}|0\d{2,3})$")


def find_duplicate_call_pairs(
    calls: list[Span], span_fields: dict[str, SpanEventFields]
) -> Iterator[tuple[Span, Span]]:
    """Yields each call with its duplicate. Concurrent calls of one instrumentation share a name, and are not paired."""
    alike: defaultdict[tuple[object, object], list[Span]] = defaultdict(list)
    for span in sorted(calls, key=lambda span: (span.start_ns, -span.end_ns)):
        closing = span_fields[span.span_id].closing
        if "input_tokens" in closing:
            earlier = alike[closing["input_tokens"], closing.get("output_tokens")]
            same = (one for one in earlier[-_MOST_COMPARED:] if _is_same_model_call(one, span, span_fields))
            if call := next(same, None):
                yield call, span
            else:
                earlier.append(span)


def _is_same_model_call(call: Span, span: Span, span_fields: dict[str, SpanEventFields]) -> bool:
    ids = [first_present_value(one.attributes, *NAMES.response_id) for one in (call, span)]
    replies = [span_fields[one.span_id].closing.get("content") for one in (call, span)]
    do_agree = all(mine is None or theirs is None or mine == theirs for mine, theirs in (ids, replies))
    if not (call.name != span.name and span.start_ns < call.end_ns and do_agree):
        return False
    mine, theirs = (
        {_PROVIDER_OR_VERSION.sub("", name) for name in stated_models(one)} for one in (call, span)
    )
    return None not in ids or not (mine and theirs) or not mine.isdisjoint(theirs)


def copy_missing_fields(call: SpanEventFields, twin: SpanEventFields) -> None:
    call.take_missing(twin, REQUEST_WORDS, (*RESPONSE_WORDS, *filter(is_usage_field, twin.closing)))


def copy_missing_tool_fields(call: SpanEventFields, twin: SpanEventFields) -> None:
    call.take_missing(twin, ("input",), ("output", "error", "error_type"))


class TracedTool(Struct, array_like=True, gc=False):
    """Holds what tells a tool's call from others, since its second span may come in a later export."""

    name: str | None
    call_id: str | None
    start_ns: int
    end_ns: int
    input_checksum: int | None
    is_of_mcp: bool

    @classmethod
    def from_span(cls, span: Span, fields: SpanEventFields) -> "TracedTool":
        """A stage of a call, such as its `tool.execution`, names no tool and has no input."""
        name, call_id = (str(fields.opening.get(one))[-200:] for one in ("tool_name", "tool_call_id"))
        given = fields.opening.get("input")
        is_a_stage = given is None and name == span.name and "tool" in words_in_name(name).split()
        return cls(
            None if is_a_stage else name,
            None if call_id == span.span_id else call_id,
            span.start_ns,
            span.end_ns,
            None if given is None else zlib.crc32(msgspec.json.encode(given, order="sorted")),
            span.is_of_mcp,
        )

    def is_traced_beside(self, other: "TracedTool") -> bool:
        """Agents reuse call ids, so the spans must also overlap."""
        do_overlap = self.start_ns < other.end_ns and other.start_ns < self.end_ns
        return bool(self.call_id) and (self.name, self.call_id) == (other.name, other.call_id) and do_overlap

    def is_traced_within(self, outer: "TracedTool") -> bool:
        """A tool may also call itself, with another id or another input."""
        if self.name is None:
            return True
        if self.is_of_mcp:
            # A client may put its server's name before the tool's, and a span's name has MCP's method before it.
            return str(outer.name).endswith(self.name.removeprefix("tools/call "))
        if self.call_id and outer.call_id:
            return self.call_id == outer.call_id and self.name == outer.name
        inputs = {self.input_checksum, outer.input_checksum} - {None}
        return self.name == outer.name and len(inputs) < 2
