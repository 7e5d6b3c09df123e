"""Writes the events of the spans that have been placed."""

import logging
from collections.abc import Iterator
from datetime import timedelta

import msgspec

from runscore_contracts.jsontext import nests_too_deeply
from runscore_contracts.limits import MAX_NESTING
from runscore_contracts.times import EPOCH
from runscore_domain.errors import BadEventError
from runscore_domain.session_facts import NewEvent
from runscore_ingest.events.parsing import parse_event
from runscore_ingest.otlp.conventions import Fields, Role, describe
from runscore_ingest.otlp.placing import Place, Placer, usable_id
from runscore_ingest.otlp.wire import Span

log = logging.getLogger(__name__)

_TYPES = {
    Role.AGENT: ("agent_start", "agent_end"),
    Role.MODEL: ("model_request", "model_response"),
    Role.TOOL: ("tool_use", "tool_result"),
}
_LONGEST_KEPT_CHARACTERS = 1000


def convert(
    trace_id: str, spans: dict[str, Span], placed: dict[str, Place], *, give_up_waiting: bool
) -> list[NewEvent]:
    """Adds to `placed`. Events that tie in time are listed as they nest, which is how they will be read."""
    placer = Placer(trace_id, spans, placed, give_up_waiting=give_up_waiting)
    events: list[NewEvent] = []
    still_open: list[tuple[str, list[NewEvent]]] = []
    for span in placer.place():
        while still_open and span.parent_id != still_open[-1][0] and (len(still_open) > 1 or span.is_root):
            events += still_open.pop()[1]
        own = list(
            _events_of(trace_id, span, placed[span.span_id], is_agent_too=span.span_id == placer.promoted)
        )
        half = (len(own) + 1) // 2
        events += own[:half]
        still_open.append((span.span_id, own[half:]))
    return events + [event for _, closing in reversed(still_open) for event in closing]


def _events_of(trace_id: str, span: Span, place: Place, *, is_agent_too: bool) -> Iterator[NewEvent]:
    get = span.resource.get
    environment = usable_id(get("deployment.environment.name"), get("deployment.environment")) or "dev"
    where = {
        "session_id": place.session_id,
        "agent_id": place.agent_id,
        "environment": environment.replace(",", ";"),
    }

    def event(event_type: str, at_ns: int, fields: Fields) -> NewEvent:
        head = {"timestamp": EPOCH + timedelta(microseconds=at_ns // 1000), "type": event_type, **where}
        return _checked({**head, **fields, "trace_id": trace_id, "span_id": span.span_id})

    opening, closing = _described(span, place.role)
    family = {"parent_id": place.parent_agent} if place.parent_agent else {}
    release = {"release": get("service.version")} if get("service.version") else {}
    if place.role is Role.OTHER:
        yield event("span", span.start_ns, closing | release)
    elif place.role is Role.AGENT:
        yield event("agent_start", span.start_ns, opening | family | release)
        yield event("agent_end", span.end_ns, closing | family)
    else:
        # A trace may be one bare call, which is then its own agent.
        if is_agent_too:
            yield event("agent_start", span.start_ns, release)
        yield event(_TYPES[place.role][0], span.start_ns, opening | release)
        yield event(_TYPES[place.role][1], span.end_ns, closing)
        if is_agent_too:
            yield event("agent_end", span.end_ns, {"outcome": "failed" if "error" in closing else "success"})


def _described(span: Span, role: Role) -> tuple[Fields, Fields]:
    """The span has been accepted, so whatever is wrong with it costs its own content at most."""
    try:
        return describe(span, role)
    except RecursionError:
        kept = {name: value for name, value in span.attributes.items() if not nests_too_deeply(str(value))}
        opening, closing = describe(msgspec.structs.replace(span, attributes=kept), role)
        note = {"content_left_out": f"an attribute is nested over the limit of {MAX_NESTING} levels"}
        return opening | note, closing | note
    except Exception as error:
        log.exception("the span %s could not be read, and is stored as it came", span.span_id)
        return {}, {"name": span.name, "attributes": span.attributes, "not_read": type(error).__name__}


def _checked(fields: Fields) -> NewEvent:
    """The span has been accepted, so an event that is too large or too deep is kept without its content."""
    try:
        return parse_event(msgspec.json.encode(fields))
    except (BadEventError, RecursionError) as error:
        light = {
            name: value[:_LONGEST_KEPT_CHARACTERS] if isinstance(value, str) else value
            for name, value in fields.items()
            if not isinstance(value, dict | list)
        }
        return parse_event(msgspec.json.encode({**light, "content_left_out": str(error)}))
