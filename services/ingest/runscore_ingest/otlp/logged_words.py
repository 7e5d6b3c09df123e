"""Gives a trace's calls the words that their own spans lack.

A coding agent logs its prompt, its replies and its tools' results wherever in the trace it happens to be. Each such log
is held as a span of its own, and goes here to the call that it is about.
"""

from enum import StrEnum

from runscore_contracts.conversation.messages import Fields
from runscore_ingest.otlp.span_fields import SpanEventFields, read_span_fields
from runscore_ingest.otlp.span_usage import pop_usage
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span


class LogTopic(StrEnum):
    """A log that is held as a span has its topic as its name."""

    PROMPT = "prompt"
    REPLY = "reply"
    TOOL_RESULT = "tool result"
    USAGE = "usage"


def logged_text(log: Span) -> str:
    return str(log.attributes["text"])


class CallWords:
    """Changes the calls' fields in `span_fields`. The calls and the tools must be in the order of their starts."""

    def __init__(self, calls: list[Span], tools: list[Span], span_fields: dict[str, SpanEventFields]) -> None:
        self._calls = calls
        self._tools = tools
        self._span_fields = span_fields

    def add_log(self, log: Span) -> bool:
        """Returns whether the log's call was found. Prompts go to `add_prompt`."""
        if log.name == LogTopic.TOOL_RESULT:
            return self._add_tool_result(log)
        if not self._calls:
            return False
        closing = self._span_fields[_nearest_in_time(self._calls, log).span_id].closing
        if log.name == LogTopic.USAGE:
            closing |= pop_usage(dict(log.attributes), None)
        elif (text := logged_text(log)) not in (said := closing.get("content", "")):
            closing["content"] = f"{said}\n{text}" if said else text
        return True

    def _add_tool_result(self, log: Span) -> bool:
        logged = read_span_fields(log, Role.TOOL)
        for name in ("tool_call_id", "tool_name"):
            alike = [one for one in self._tools if self._opening(one).get(name) == logged.opening[name]]
            if alike:
                tool = self._span_fields[_nearest_in_time(alike, log).span_id]
                tool.take_missing(logged, ("input",), ("output", "error"))
                return True
        return False

    def _opening(self, span: Span) -> Fields:
        return self._span_fields[span.span_id].opening

    def add_prompt(self, text: str, at_ns: int) -> Span | None:
        """Returns the first call after the prompt, which has it as its request unless it had one."""
        call = next((one for one in self._calls if one.end_ns >= at_ns), None)
        if call:
            self._opening(call).setdefault("messages", [{"role": "user", "content": text}])
        return call

    def add_tool_calls_to_empty_replies(self) -> None:
        """A call that has no reply asked for the tools that started before the next call did."""
        tools = self._tools[::-1]
        for call, following in zip(self._calls, [*self._calls[1:], None], strict=True):
            asked = []
            while tools and (following is None or tools[-1].start_ns < following.start_ns):
                if (tool := tools.pop()).start_ns >= call.start_ns:
                    use = self._opening(tool)
                    names = {"id": use.get("tool_call_id"), "name": use.get("tool_name")}
                    asked.append(names | ({"arguments": use["input"]} if "input" in use else {}))
            if asked and not self._span_fields[call.span_id].has_response:
                self._span_fields[call.span_id].closing["tool_calls"] = asked


def _nearest_in_time(spans: list[Span], log: Span) -> Span:
    return min(spans, key=lambda span: max(span.start_ns - log.start_ns, log.start_ns - span.end_ns, 0))
