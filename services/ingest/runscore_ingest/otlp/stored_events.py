"""Reads a stored event again. A span's attributes that were kept unread may state more of what its call used."""

import msgspec

from runscore_contracts.jsontext import parse_payload
from runscore_domain.new_events import NewEvent
from runscore_ingest.events.model_calls import usage_in_payload
from runscore_ingest.events.parsing import parse_event
from runscore_ingest.otlp.span_usage import pop_usage


def parse_stored_event(text: bytes) -> NewEvent:
    event = parse_event(text)
    if event.event_type != "model_response" or b'"attributes"' not in text:
        return event
    payload = parse_payload(event.payload)
    if not ("span_id" in payload and isinstance(attributes := payload.get("attributes"), dict)):
        return event
    own = {f"usage.{name}": count for name, count in usage_in_payload(event.payload).items()}
    used = pop_usage(own | attributes, payload.get("provider"))
    return parse_event(msgspec.json.encode(payload | used))
