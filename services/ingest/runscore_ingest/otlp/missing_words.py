"""Gives a trace's calls the words that their own spans lack.

A coding agent logs its prompt, its replies and its tools' results wherever in the trace it happens to be. Each such log
is held as a span of its own, and goes here to the call that it is about.
"""

from bisect import bisect_right
from collections import defaultdict
from enum import StrEnum
from functools import cached_property

from runscore_contracts.conversation.messages import Fields, without_none_values
from runscore_ingest.otlp.span_fields import SpanEventFields, has_known_input, read_span_fields
from runscore_ingest.otlp.span_usage import pop_usage
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_MOST_COMPARED = 32


class LogTopic(StrEnum):
    """A log that is held as a span has its topic as its name."""

    PROMPT = "prompt"
    REPLY = "reply"
    TOOL_RESULT = "tool result"
    USAGE = "usage"


def logged_text(log: Span) -> str:
    return str(log.attributes["text"])


class CallWords:
    """Changes the calls' fields in `span_fields`."""

    def __init__(
        self,
        spans: dict[Role, list[Span]],
        agent_ids: dict[str, str],
        span_fields: dict[str, SpanEventFields],
    ) -> None:
        """The spans of each role must be in the order of their starts. `agent_ids` has each span's agent."""
        self._calls, self._tools = spans[Role.MODEL], spans[Role.TOOL]
        self._agent = next(iter(spans[Role.AGENT]), None)
        self._agent_ids = agent_ids
        self._span_fields = span_fields

    def add_results(self, logs: list[Span]) -> list[Span]:
        """Adds the replies, the tools' results and the tokens. Returns the logs of those whose call was not found."""
        return [log for log in logs if log.name != LogTopic.PROMPT and not self._add_result(log)]

    def _add_result(self, log: Span) -> bool:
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

    @cached_property
    def _tools_by_id_and_name(self) -> defaultdict[tuple[str | None, str | None], list[Span]]:
        """A tool is listed under its id, under its name, and if it has no id of its own, under an empty id too."""
        listed = defaultdict[tuple[str | None, str | None], list[Span]](list)
        for tool in self._tools:
            call_id, name = (str(self._opening(tool).get(one)) for one in ("tool_call_id", "tool_name"))
            listed[("", name) if call_id == tool.span_id else (call_id, None)].append(tool)
            listed[None, name].append(tool)
        return listed

    def _add_tool_result(self, log: Span) -> bool:
        """A name alone matches a log and a span only if one of them has no call id."""
        logged, listed = read_span_fields(log, Role.TOOL), self._tools_by_id_and_name
        call_id, name = (str(logged.opening.get(one)) for one in ("tool_call_id", "tool_name"))
        if (
            alike := listed[None, name]
            if call_id == log.span_id
            else listed[call_id, None] or listed["", name]
        ):
            tool = self._span_fields[_nearest_in_time(alike, log).span_id]
            tool.take_missing(logged, ("input",), ("output", "error"))
        return bool(alike)

    def _opening(self, span: Span) -> Fields:
        return self._span_fields[span.span_id].opening

    def complete_only_call(self) -> None:
        """An agent's only call, if it has a request but no reply, gave the agent's answer.

        If tools ran within it, its span covers a whole loop of calls, whose tokens the agent's span has summed.
        """
        if not (self._agent and len(self._calls) == 1):
            return
        (call,), end = self._calls, self._span_fields[self._agent.span_id].closing
        fields = self._span_fields[call.span_id]
        if fields.has_response or not fields.has_request or "summary" not in end:
            return
        fields.closing["content"] = end["summary"]
        if any(call.start_ns < tool.start_ns and tool.end_ns < call.end_ns for tool in self._tools):
            fields.closing.update(pop_usage(dict(self._agent.attributes), fields.closing.get("provider")))

    def add_prompts_and_tool_calls(self, logs: list[Span]) -> list[Span]:
        """Gives calls what came before and after them. Returns the logs of the prompts that found no place."""
        prompts = [log for log in logs if log.name == LogTopic.PROMPT]
        start = self._opening(self._agent) if self._agent else {}
        if self._agent and prompts and start.get("goal") in (None, logged_text(prompts[0])):
            start["goal"] = logged_text(prompts.pop(0))
        if (
            self._agent
            and "goal" in start
            and not has_known_input(self._agent)
            and not self._may_be_asked(start["goal"])
        ):
            del start["goal"]
        # Where no call has a reply, capture is off, and the calls must be seen to have no words.
        if not any("content" in self._span_fields[call.span_id].closing for call in self._calls):
            return prompts
        if self._agent and "goal" in start:
            self._add_prompt(start["goal"], self._agent)
        prompts = [log for log in prompts if not self._add_prompt(logged_text(log), log)]
        self._add_tool_calls_to_empty_replies()
        return prompts

    def _may_be_asked(self, goal: str) -> bool:
        """What only looks like an agent's input is not its goal if the model was asked other things."""
        requests = [messages for call in self._calls if (messages := self._opening(call).get("messages"))]
        return not requests or any(
            goal in one.get("content", "") for messages in requests for one in messages
        )

    def _add_prompt(self, text: str, source: Span) -> bool:
        """Returns whether the agent made a call after the prompt. That has it as its request, unless it had one."""
        for call in self._calls:
            if (
                call.end_ns >= source.start_ns
                and self._agent_ids[call.span_id] == self._agent_ids[source.span_id]
            ):
                self._opening(call).setdefault("messages", [{"role": "user", "content": text}])
                return True
        return False

    def _add_tool_calls_to_empty_replies(self) -> None:
        """A call that has no reply asked for the tools that its agent started before its next call."""
        empty = {call.span_id for call in self._calls if not self._span_fields[call.span_id].has_response}
        tool_ids, last_call = {tool.span_id for tool in self._tools}, dict[str, str]()
        for span in sorted([*self._calls, *self._tools] if empty else [], key=lambda span: span.start_ns):
            agent_id, use = self._agent_ids[span.span_id], self._opening(span)
            if span.span_id not in tool_ids:
                last_call[agent_id] = span.span_id
            elif last_call.get(agent_id) in empty:
                asked = {
                    "id": use.get("tool_call_id"),
                    "name": use.get("tool_name"),
                    "arguments": use.get("input"),
                }
                reply = self._span_fields[last_call[agent_id]].closing
                reply.setdefault("tool_calls", []).append(without_none_values(asked))


def _nearest_in_time(spans: list[Span], log: Span) -> Span:
    """The spans must be in the order of their starts."""
    after = bisect_right(spans, log.start_ns, key=lambda span: span.start_ns)
    near = spans[max(after - _MOST_COMPARED, 0) : after + 1]
    return min(near, key=lambda span: max(span.start_ns - log.start_ns, log.start_ns - span.end_ns, 0))
