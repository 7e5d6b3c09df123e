"""Writes the events of the spans that have been placed."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

import msgspec

from runscore_contracts.conversation.messages import Fields, without_none_values
from runscore_contracts.times import EPOCH
from runscore_domain.errors import BadEventError
from runscore_domain.new_events import NewEvent
from runscore_ingest.events.model_calls import is_usage_field
from runscore_ingest.events.parsing import parse_event
from runscore_ingest.otlp import tool_calls
from runscore_ingest.otlp.missing_words import LogTopic, logged_text
from runscore_ingest.otlp.placing import SpanPlace, SpanPlacer
from runscore_ingest.otlp.span_fields import REQUEST_WORDS, RESPONSE_WORDS, SpanEventFields, read_span_fields
from runscore_ingest.otlp.span_identity import (
    first_usable_id,
    is_step_of_an_agent,
    session_start_fields,
    stated_release,
)
from runscore_ingest.otlp.tree import SpanTree
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span

_CALL_EVENT_TYPES = {Role.MODEL: ("model_request", "model_response"), Role.TOOL: ("tool_use", "tool_result")}
_LONGEST_KEPT_CHARACTERS = 1000


class _SpanEventBuilder:
    def __init__(self, trace_id: str, span: Span, place: SpanPlace) -> None:
        names = "deployment.environment.name", "deployment.environment", "langfuse.environment"
        environment = (first_usable_id(*map(span.resource.get, names)) or "dev").replace(",", ";")
        self._where = {"session_id": place.session_id, "agent_id": place.agent_id, "environment": environment}
        self._ids = {"trace_id": span.own_trace_id or trace_id, "span_id": span.span_id}

    def build_event(self, event_type: str, at_ns: int, fields: Fields) -> NewEvent:
        head = {"timestamp": EPOCH + timedelta(microseconds=at_ns // 1000), "type": event_type, **self._where}
        event = _event_within_limits({**head, **fields, **self._ids})
        event.is_traced = True
        return event


def convert_spans_to_events(
    trace_id: str, spans: dict[str, Span], placed: dict[str, SpanPlace], *, give_up_waiting: bool
) -> list[NewEvent]:
    """Adds the spans' places to `placed`. Events that tie in time are listed as they nest, and are read so."""
    tree = SpanTree(spans, placed, give_up_waiting=give_up_waiting)
    placer = SpanPlacer(trace_id, tree, placed)
    ready = placer.place_ready_spans()
    untraced = _untraced_tool_events_by_span(trace_id, ready, placed, placer.span_fields)
    events: list[NewEvent] = []
    still_open: list[tuple[str, list[NewEvent]]] = []
    for span in ready:
        parent_id = tree.parents.get(span.span_id)
        while still_open and parent_id != still_open[-1][0] and (len(still_open) > 1 or span.is_root):
            events += still_open.pop()[1]
        place, is_agent_too = placed[span.span_id], span.span_id == placer.promoted
        begins_run = is_agent_too or (place.role is Role.AGENT and not place.parent_agent)
        around = tree.with_ancestors_and_descendants(span) if begins_run else [span]
        start = without_none_values({"release": stated_release(around)})
        if begins_run:
            start |= session_start_fields(around)
        own = list(_events_for_span(trace_id, span, place, placer.span_fields, start, is_agent_too))
        if call_id := placer.late_usage.get(span.span_id):
            twin = msgspec.structs.replace(span, span_id=call_id)
            own += _events_for_late_twin(trace_id, twin, placed.get(call_id, place))
        half = (len(own) + 1) // 2
        events += own[:half]
        still_open.append((span.span_id, own[half:] + untraced.get(span.span_id, [])))
    events += [event for _, closing in reversed(still_open) for event in closing]
    return events + [_event_for_log(trace_id, log, placed[log.span_id]) for log in placer.unmatched_logs]


def _events_for_late_twin(trace_id: str, twin: Span, place: SpanPlace) -> Iterator[NewEvent]:
    """Yields what an inner span brings for a call that was stored without tokens. `twin` has that call's id."""
    yield from events_for_late_logs(trace_id, twin, place)
    closing = read_span_fields(twin, Role.MODEL).closing
    used = {name: closing[name] for name in closing if is_usage_field(name) or name in ("model", "provider")}
    writer = _SpanEventBuilder(trace_id, twin, place)
    yield writer.build_event("model_response", twin.end_ns, {**used, "late": True})


def _event_for_log(trace_id: str, log: Span, place: SpanPlace) -> NewEvent:
    """A log whose call has been stored already, or has no span, keeps its words in an event of its own."""
    writer = _SpanEventBuilder(trace_id, log, place)
    if log.name == LogTopic.PROMPT:
        return writer.build_event("human_input", log.start_ns, {"response": logged_text(log)})
    if log.name == LogTopic.REPLY:
        return writer.build_event("model_response", log.start_ns, {"content": logged_text(log), "late": True})
    return writer.build_event("span", log.start_ns, {"name": log.name, "attributes": log.attributes})


def _events_for_span(
    trace_id: str,
    span: Span,
    place: SpanPlace,
    span_fields: dict[str, SpanEventFields],
    start: Fields,
    is_agent_too: bool,
) -> Iterator[NewEvent]:
    writer = _SpanEventBuilder(trace_id, span, place)
    opening, closing = span_fields[span.span_id]
    family = {"parent_id": place.parent_agent} if place.parent_agent else {}
    if place.role is Role.OTHER:
        yield writer.build_event("span", span.start_ns, closing | start)
    elif place.role is Role.AGENT:
        yield writer.build_event("agent_start", span.start_ns, opening | family | start)
        yield writer.build_event("agent_end", span.end_ns, closing | family)
    else:
        # A trace may be one bare call, which is then its own agent.
        is_step = is_agent_too and is_step_of_an_agent(span)
        has_tools_result = opening.get("messages", [{}])[-1].get("role") == "tool"
        if is_agent_too and not (is_step and has_tools_result):
            yield writer.build_event("agent_start", span.start_ns, start)
        call_type, result_type = _CALL_EVENT_TYPES[place.role]
        release = without_none_values({"release": start.get("release")})
        wordless = {"wordless": True} if place.is_wordless else {}
        yield writer.build_event(call_type, span.start_ns, opening | release)
        yield writer.build_event(result_type, span.end_ns, closing | wordless)
        if is_agent_too and not (is_step and "tool_calls" in closing):
            outcome = "failed" if "error" in closing else "success"
            yield writer.build_event("agent_end", span.end_ns, {"outcome": outcome})


def _untraced_tool_events_by_span(
    trace_id: str, ready: list[Span], placed: dict[str, SpanPlace], span_fields: dict[str, SpanEventFields]
) -> dict[str, list[NewEvent]]:
    """The key is the model call that asked for the tool. The tool's time is known only to lie between two calls."""
    calls = [span for span in ready if placed[span.span_id].role is Role.MODEL]
    steps = [
        span for span in ready if placed[span.span_id].role is Role.TOOL or placed[span.span_id].parent_agent
    ]
    events: defaultdict[str, list[NewEvent]] = defaultdict(list)
    untraced = tool_calls.find_untraced_tool_calls(calls, steps, span_fields)
    for asked_by, answered_to, (use, result) in untraced:
        writer = _SpanEventBuilder(trace_id, asked_by, placed[asked_by.span_id])
        events[asked_by.span_id] += [
            writer.build_event("tool_use", asked_by.end_ns, use),
            writer.build_event("tool_result", max(answered_to.start_ns, asked_by.end_ns), result),
        ]
    return events


def events_for_late_logs(trace_id: str, logs: Span, place: SpanPlace) -> Iterator[NewEvent]:
    """Yields the words of a model call that was stored without them. Its tokens have been counted already."""
    writer, span_fields = _SpanEventBuilder(trace_id, logs, place), read_span_fields(logs, Role.MODEL)
    request = {name: span_fields.opening[name] for name in REQUEST_WORDS if name in span_fields.opening}
    response = {name: span_fields.closing[name] for name in RESPONSE_WORDS if name in span_fields.closing}
    if request and place.lacks_request:
        yield writer.build_event("model_request", logs.start_ns, {**request, "late": True})
    if response and place.lacks_response:
        mended = {"wordless": False} if place.is_wordless else {}
        yield writer.build_event("model_response", logs.end_ns, {**response, "late": True, **mended})
        place.lacks_response = False


def _event_within_limits(fields: Fields) -> NewEvent:
    """An event that is too large or too deep is kept without its content, because its span has been accepted."""
    try:
        return parse_event(msgspec.json.encode(fields))
    except (BadEventError, RecursionError) as error:
        light = {
            name: value[:_LONGEST_KEPT_CHARACTERS] if isinstance(value, str) else value
            for name, value in fields.items()
            if not isinstance(value, dict | list)
        }
        return parse_event(msgspec.json.encode({**light, "content_left_out": str(error)}))
