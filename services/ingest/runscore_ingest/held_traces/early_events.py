"""Chooses the events of a rootless run that can be stored now, because a late root would not change them.

Those are the calls of an agent whose own span has come, in the session that `session.id` names. No other name for a
session will do, because a `session.id` on the root would outrank it. An agent's start and end wait for the root, which
alone shows whether the agent is the outermost one. So the session stays open, and its end has it scored once.

The spans stay held. When the root comes the whole trace is read as usual, and what was stored early is left out.
"""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

import msgspec

from runscore_contracts.jsontext import parse_payload
from runscore_domain.new_events import NewEvent
from runscore_ingest.events.parsing import parse_event
from runscore_ingest.otlp.placing import SpanPlace
from runscore_ingest.otlp.wire import Span

CALL_EVENT_TYPES = ("model_request", "model_response", "tool_use", "tool_result")


class EventKey(NamedTuple):
    """Names an event across two readings of its trace, in which its payload may differ."""

    span_id: str
    event_type: str


class _EventSource(msgspec.Struct):
    span_id: str


_decode_source = msgspec.json.Decoder(_EventSource).decode


def event_key(event: NewEvent) -> EventKey:
    return EventKey(_decode_source(event.payload).span_id, event.event_type)


def first_stated_session_id(spans: Iterable[Span]) -> str | None:
    """The span that started first decides, because a sub-agent may have a session of its own."""
    in_order = sorted(spans, key=attrgetter("start_ns"))
    stated = (span.attributes.get("session.id") or span.resource.get("session.id") for span in in_order)
    return next((str(value) for value in stated if value), None)


def events_safe_to_store(
    events: Iterable[NewEvent], places: Mapping[str, SpanPlace], session_id: str | None
) -> list[NewEvent]:
    def is_settled(place: SpanPlace) -> bool:
        # A call's missing words may yet come as logs.
        return place.within_agent and not (place.lacks_request or place.lacks_response)

    calls = (one for one in events if one.event_type in CALL_EVENT_TYPES and one.session_id == session_id)
    return [event for event in calls if is_settled(places[event_key(event).span_id])]


def events_not_stored_early(
    events: list[NewEvent], places: Mapping[str, SpanPlace], stored: Collection[EventKey], session_id: str
) -> list[NewEvent]:
    """If a late span names another session, the rest of the run still joins its early events, and `places` says so."""
    renamed = {places[key.span_id].session_id for key in stored if key.span_id in places} - {session_id}
    for place in places.values():
        if place.session_id in renamed:
            place.session_id = session_id
    rest = (event for event in events if event_key(event) not in stored)
    return [_event_in_session(one, session_id) if one.session_id in renamed else one for one in rest]


def _event_in_session(event: NewEvent, session_id: str) -> NewEvent:
    moved = parse_event(msgspec.json.encode(parse_payload(event.payload) | {"session_id": session_id}))
    moved.is_traced = True
    return moved
