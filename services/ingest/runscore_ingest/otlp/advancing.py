"""One step of a trace: what has arrived and what was held become events, or are held."""

from collections import defaultdict
from enum import IntEnum

import msgspec

from runscore_domain.session_facts import NewEvent
from runscore_ingest.otlp.converting import convert, late_words
from runscore_ingest.otlp.logs import is_log, joined
from runscore_ingest.otlp.placing import Place
from runscore_ingest.otlp.wire import Span
from runscore_store.traces.writes import Trace

_decode_span = msgspec.json.Decoder(Span).decode
_decode_placed = msgspec.json.Decoder(dict[str, Place]).decode


class Waited(IntEnum):
    NOT = 0
    FOR_JOINS = 1
    """Logs, and the spans of a caller in another service, have had their time."""
    FOR_ROOT = 2


def advance(
    trace: Trace, held: dict[str, str] | None, arrived: dict[str, Span], waited: Waited
) -> list[NewEvent]:
    """`held` is None if it was not read. The changes to what is held are left in `trace`."""
    placed = _decode_placed(trace.placed)
    earlier = {key: _decode_span(text) for key, text in (held or {}).items()}
    new = {key: span for key, span in arrived.items() if key not in placed and key not in earlier}
    give_up = waited is Waited.FOR_ROOT
    events: list[NewEvent] = []
    # A trace that is waiting for joins is looked at again when something has come for it, or its time is up.
    if (new and trace.rooted) or give_up or (trace.is_joining and waited):
        now_placed = dict(placed)
        events = _events(trace.trace_id, earlier | new, now_placed, give_up_waiting=give_up)
        trace.is_joining = not waited and _awaits_a_join(earlier | new, placed, now_placed)
        if trace.is_joining:
            events = []
        else:
            placed = now_placed
    if events:
        trace.placed = msgspec.json.encode(placed).decode()
        trace.session_id = trace.session_id or events[0].session_id
    trace.to_release = [key for key, span in earlier.items() if span.span_id in placed or give_up]
    trace.to_hold = {
        key: msgspec.json.encode(span).decode() for key, span in new.items() if span.span_id not in placed
    }
    unread = trace.waiting and held is None and not give_up
    trace.waiting = bool(unread or trace.to_hold or len(trace.to_release) < len(earlier))
    return events


def _events(
    trace_id: str, items: dict[str, Span], placed: dict[str, Place], *, give_up_waiting: bool
) -> list[NewEvent]:
    spans = {key: span for key, span in items.items() if not is_log(key)}
    logs: defaultdict[str, list[Span]] = defaultdict(list)
    for key, log in items.items():
        if is_log(key):
            logs[log.span_id].append(log)
    events: list[NewEvent] = []
    for span_id, its_logs in logs.items():
        if span := spans.get(span_id):
            spans[span_id] = msgspec.structs.replace(span, events=span.events + joined(its_logs).events)
        elif span_id in placed:
            events += late_words(trace_id, joined(its_logs), placed[span_id])
    return events + convert(trace_id, spans, placed, give_up_waiting=give_up_waiting)


def _awaits_a_join(items: dict[str, Span], before: dict[str, Place], after: dict[str, Place]) -> bool:
    """A model call's words may be on their way as logs, and a remote parent from another service."""
    if before:
        # The run has been stored and announced, and whatever comes now is caught up.
        return False
    has_whole_root = any(not place.parent_id for place in after.values())
    return any(
        place.lacks_request
        or place.lacks_response
        or (items[span_id].parent_is_remote and not has_whole_root)
        for span_id, place in after.items()
    )
