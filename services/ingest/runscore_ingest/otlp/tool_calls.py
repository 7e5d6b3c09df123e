"""Completes a trace's tool calls from its model calls' messages, which show each call and, a turn later, its result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from runscore_contracts.conversation.messages import Fields, tool_results_in, without_none_values
from runscore_ingest.otlp.span_failures import tool_failure_reason
from runscore_ingest.otlp.span_fields import SpanEventFields
from runscore_ingest.otlp.wire import Span


def find_untraced_tool_calls(
    calls: list[Span], steps: list[Span], span_fields: dict[str, SpanEventFields]
) -> list[tuple[Span, Span, SpanEventFields]]:
    """Returns each tool call that has no span, after the model calls that asked for it and got its result.

    `steps` are the spans of tools and of agents, since a call may have started a sub-agent. A tool's span that
    lacks its input or its output gets them in `span_fields`.
    """
    steps = sorted(steps, key=lambda span: span.start_ns)
    starts = [span.start_ns for span in steps]
    open_calls: dict[str, tuple[Span, Fields]] = {}
    taken: set[str] = set()
    untraced = []
    for span in sorted(calls, key=lambda span: span.start_ns):
        request, response = span_fields[span.span_id]
        for call_id, result in _tool_results_with_ids(request.get("messages", [])) if open_calls else ():
            if call_id not in open_calls:
                continue
            asked_by, call = open_calls.pop(call_id)
            between = steps[bisect_left(starts, asked_by.start_ns) : bisect_right(starts, span.start_ns)]
            free = [step for step in between if step.span_id not in taken]
            names = {"tool_name": call.get("name"), "tool_call_id": call_id}
            use = without_none_values({**names, "input": call.get("arguments")})
            own = SpanEventFields(use, without_none_values({**names, **result}))
            if not (step := _find_tool_span(names, free, span_fields, open_calls)):
                untraced.append((asked_by, span, own))
                continue
            taken.add(step.span_id)
            _fill_in_tool_span(span_fields[step.span_id], step, own)
        for call in response.get("tool_calls", ()):
            if isinstance(call.get("id"), str):
                open_calls[call["id"]] = span, call
    return untraced


def _fill_in_tool_span(traced: SpanEventFields, span: Span, said: SpanEventFields) -> None:
    """A span that states no call id is matched by its name and input, since a name alone may fit several calls."""
    known_id, call = traced.opening.get("tool_call_id"), said.opening
    is_alike = all(traced.opening.get(name) == call.get(name) for name in ("tool_name", "input"))
    if known_id == call["tool_call_id"] or (known_id == span.span_id and is_alike):
        for mine, theirs in zip(traced, said, strict=True):
            mine.update(theirs | mine, tool_call_id=call["tool_call_id"])


def _find_tool_span(
    names: Fields,
    free: list[Span],
    span_fields: dict[str, SpanEventFields],
    open_calls: dict[str, tuple[Span, Fields]],
) -> Span | None:
    for field in ("tool_call_id", "tool_name"):
        for step in free:
            if span_fields[step.span_id].opening.get(field) == names[field]:
                return step
    # A hand-off or a sub-agent has a span of another name.
    wanted = [call.get("name") for _, call in open_calls.values()]
    others = (step for step in free if span_fields[step.span_id].opening.get("tool_name", step) not in wanted)
    return next(others, None)


def _tool_results_with_ids(messages: list[Fields]) -> Iterator[tuple[str, Fields]]:
    """Yields each tool call's id with the fields of its result."""
    for message in (one for one in messages if "tool_results" in one or one["role"] == "tool"):
        for result in tool_results_in(message):
            if isinstance(result.get("id"), str):
                failure = tool_failure_reason({"is_error": result["is_error"]}, result["response"])
                yield result["id"], {"output": result["response"], "error": failure}
