"""Advances a trace: the spans that have arrived and those that were held become events, or are held."""

from collections import defaultdict
from itertools import islice

import msgspec

from runscore_domain.new_events import NewEvent
from runscore_ingest.held_traces import early_events
from runscore_ingest.held_traces.early_events import EventKey
from runscore_ingest.held_traces.open_runs import summarise_held_run
from runscore_ingest.held_traces.unread_spans import recount_unread_spans
from runscore_ingest.otlp.converting import convert_spans_to_events, events_for_late_logs
from runscore_ingest.otlp.logs import is_log_key, merge_logs_into_span
from runscore_ingest.otlp.placing import SpanPlace
from runscore_ingest.otlp.span_identity import span_role
from runscore_ingest.otlp.vocabularies.vocabulary import Role
from runscore_ingest.otlp.wire import Span
from runscore_store.records.traces import LockedTrace, TraceWait
from runscore_store.records.unread_senders import UnreadSpans

_MOST_PLACES_IN_THE_ROW = 200

_decode_span = msgspec.json.Decoder(Span).decode
_decode_place = msgspec.json.Decoder(SpanPlace).decode
_decode_placed = msgspec.json.Decoder(dict[str, SpanPlace]).decode
_decode_event_keys = msgspec.json.Decoder(set[EventKey]).decode


class TraceUpdate:
    """Held spans are read only if some could be placed. Of a long trace's places, only the nearby ones are read."""

    def __init__(self, trace: LockedTrace, arrived: dict[str, Span], waited: TraceWait | None) -> None:
        self.trace = trace
        self._arrived = arrived
        self._waited = waited
        self._gives_up = waited is TraceWait.FOR_ROOT
        self._placed = _decode_placed(trace.placed)
        self._held: dict[str, Span] | None = None
        self.unread_changes: list[UnreadSpans] = []
        trace.rooted |= any(span.is_root and not is_log_key(key) for key, span in arrived.items())

    @property
    def spans(self) -> list[Span]:
        """Returns the spans and logs that have arrived, and the held ones that have been read."""
        return [*self._arrived.values(), *(self._held or {}).values()]

    def add_places(self, places: dict[str, str]) -> None:
        self._placed = self._placed | {span_id: _decode_place(text) for span_id, text in places.items()}

    def add_held_spans(self, held: dict[str, str]) -> None:
        self._held = {key: _decode_span(text) for key, text in held.items()}
        self.trace.held_bytes = sum(map(len, held.values()))

    @property
    def can_place_spans(self) -> bool:
        if self._gives_up or self._waited is TraceWait.FOR_A_LOOK or self.trace.is_joining:
            return True
        return self.trace.rooted and any(self._may_be_placed(*one) for one in self._arrived.items())

    def _may_be_placed(self, key: str, span: Span) -> bool:
        if is_log_key(key):
            return span.span_id in self._placed
        # A root is held until the trace shows a sign of a run.
        return span.is_root or span.parent_id in self._placed or not (self._placed or span_role(span) is None)

    def convert_ready_spans(self) -> list[NewEvent]:
        """Leaves the changes to the held spans and to the places in `trace`."""
        return (
            self._look_at_held_spans() if self._waited is TraceWait.FOR_A_LOOK else self._place_ready_spans()
        )

    def _place_ready_spans(self) -> list[NewEvent]:
        trace, placed, earlier = self.trace, self._placed, self._held or {}
        new = {key: span for key, span in self._arrived.items() if key not in placed and key not in earlier}
        events: list[NewEvent] = []
        was_joining = trace.is_joining
        # A trace that waits for joins is looked at again when something has come for it, or when its time is up.
        if self.can_place_spans and (new or self._gives_up or (trace.is_joining and self._waited)):
            items, now_placed = earlier | new, dict(placed)
            events = _convert_spans_and_logs(
                trace.trace_id, items, now_placed, give_up_waiting=self._gives_up
            )
            trace.is_joining = not self._waited and _should_wait_for_joins(items, placed, now_placed)
            if trace.is_joining:
                events = []
            else:
                placed = now_placed
        if events:
            events = _events_not_stored_early(trace, events, placed)
            _record_places(trace, placed)
            trace.session_id = trace.session_id or events[0].session_id
            trace.open_run, trace.held_bytes = None, 0
            still_held = [key for key in _decode_event_keys(trace.stored_early) if key.span_id not in placed]
            trace.stored_early = msgspec.json.encode(still_held).decode()
        if trace.session_id or trace.is_joining:
            self._count_as_unread({})
        elif self._gives_up:
            self._count_as_unread(earlier | new)
        trace.to_release = [key for key, span in earlier.items() if span.span_id in placed or self._gives_up]
        trace.to_hold = {
            key: msgspec.json.encode(span).decode() for key, span in new.items() if span.span_id not in placed
        }
        unread = trace.waiting and self._held is None and not self._gives_up
        trace.waiting = bool(unread or trace.to_hold or len(trace.to_release) < len(earlier))
        trace.awaits_look |= bool(trace.to_hold or events or was_joining)
        trace.awaits_look &= trace.waiting and not trace.is_joining
        if not trace.waiting:
            trace.open_run = None
        return events

    def _look_at_held_spans(self) -> list[NewEvent]:
        """Reads the held spans as if their root would never come, but keeps them held. Returns the early events."""
        trace, held, places = self.trace, self._held or {}, dict(self._placed)
        events = _convert_spans_and_logs(trace.trace_id, held, places, give_up_waiting=True)
        self._count_as_unread({} if events or trace.session_id else held)
        events = _events_not_stored_early(trace, events, places)

        # Only the trace's own session opens early, because deleting that session deletes the held spans too.
        stated = early_events.first_stated_session_id(held.values())
        is_own_session = trace.session_id in (None, stated)
        early = early_events.events_safe_to_store(events, places, stated) if is_own_session else []
        if early:
            keys = _decode_event_keys(trace.stored_early) | set(map(early_events.event_key, early))
            trace.session_id, trace.stored_early = stated, msgspec.json.encode(keys).decode()
            events = _events_not_stored_early(trace, events, places)
        summary = summarise_held_run(trace.trace_id, events, has_session=trace.session_id is not None)
        trace.open_run = summary.model_dump_json() if summary else None
        trace.awaits_look = False
        return early

    def _count_as_unread(self, items: dict[str, Span]) -> None:
        spans = [span for key, span in items.items() if not (is_log_key(key) or span.is_log)]
        self.unread_changes = recount_unread_spans(self.trace, spans)


def _events_not_stored_early(
    trace: LockedTrace, events: list[NewEvent], places: dict[str, SpanPlace]
) -> list[NewEvent]:
    if trace.session_id and (stored := _decode_event_keys(trace.stored_early)):
        return early_events.events_not_stored_early(events, places, stored, trace.session_id)
    return events


def _record_places(trace: LockedTrace, placed: dict[str, SpanPlace]) -> None:
    """A trace that comes at once is one row, however long. A trace that goes on and on gets a row for each place."""
    trace.has_places |= trace.session_id is not None and len(placed) > _MOST_PLACES_IN_THE_ROW
    if trace.has_places:
        trace.to_place = [
            (span_id, place.parent_id, msgspec.json.encode(place).decode())
            for span_id, place in placed.items()
        ]
        # The first span that was placed and the first agent stay in the trace's row, because any span may need them.
        agents = (one for one in placed.items() if one[1].role is Role.AGENT)
        placed = dict([*islice(placed.items(), 1), *islice(agents, 1)])
    trace.placed = msgspec.json.encode(placed).decode()


def _convert_spans_and_logs(
    trace_id: str, items: dict[str, Span], placed: dict[str, SpanPlace], *, give_up_waiting: bool
) -> list[NewEvent]:
    spans = {key: span for key, span in items.items() if not is_log_key(key)}
    logs: defaultdict[str, list[Span]] = defaultdict(list)
    for key, log in items.items():
        if is_log_key(key):
            logs[log.span_id].append(log)
    events: list[NewEvent] = []
    for span_id, its_logs in logs.items():
        if span := spans.get(span_id):
            joined = span.events + merge_logs_into_span(its_logs).events
            spans[span_id] = msgspec.structs.replace(span, events=joined)
        elif span_id in placed:
            events += events_for_late_logs(trace_id, merge_logs_into_span(its_logs), placed[span_id])
    return events + convert_spans_to_events(trace_id, spans, placed, give_up_waiting=give_up_waiting)


def _should_wait_for_joins(
    items: dict[str, Span], before: dict[str, SpanPlace], after: dict[str, SpanPlace]
) -> bool:
    """A model call's words may be on their way as logs, and a remote parent from another service."""
    if before:
        # The session has been stored and announced already, so later spans do not wait.
        return False
    has_whole_root = any(not place.parent_id for place in after.values())
    return any(
        place.lacks_request
        or place.lacks_response
        or (items[span_id].parent_is_remote and not has_whole_root)
        for span_id, place in after.items()
    )
