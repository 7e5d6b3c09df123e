"""Counts the spans of a trace that makes no session, by sender."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec

from runscore_domain.attribute_names import is_model_call_name, sample_attribute_names, shown_name
from runscore_ingest.otlp.wire import Span
from runscore_store.records.traces import LockedTrace
from runscore_store.records.unread_senders import Sender, UnreadSpans

_decode_counted = msgspec.json.Decoder(list[tuple[Sender, int]]).decode


def recount_unread_spans(trace: LockedTrace, unread: Iterable[Span]) -> list[UnreadSpans]:
    """Returns how each sender's count changes, now that these are all of the trace's unread spans.

    A count falls if the trace turns out to be a run, whose first spans were only its plumbing.
    """
    by_sender: defaultdict[Sender, list[Span]] = defaultdict(list)
    for span in unread:
        by_sender[_sender(span)].append(span)
    changes = Counter({sender: len(spans) for sender, spans in by_sender.items()})
    earlier, trace.counted_unread = trace.counted_unread, msgspec.json.encode(list(changes.items())).decode()
    changes.subtract(dict(_decode_counted(earlier)))
    return [_unread_spans(sender, change, by_sender[sender]) for sender, change in changes.items() if change]


def _sender(span: Span) -> Sender:
    service_name = str(span.resource.get("service.name") or "unknown_service")
    return Sender(shown_name(service_name), shown_name(span.scope_name))


def _unread_spans(sender: Sender, change: int, spans: list[Span]) -> UnreadSpans:
    names = {name for span in spans for name in span.attributes}
    # A span that states its operation has been understood, as one that only sets an agent up is.
    unknown = {
        name for span in spans if "gen_ai.operation.name" not in span.attributes for name in span.attributes
    }
    return UnreadSpans(sender, change, sample_attribute_names(names), any(map(is_model_call_name, unknown)))
