"""Storing events early changes nothing in what a recording ends up as, however slowly its spans come."""

from collections import defaultdict
from pathlib import Path

import pytest
from msgspec.structs import replace

from runscore_ingest.otlp.logs import read_logs_export
from runscore_ingest.otlp.trace_update import TraceUpdate
from runscore_ingest.otlp.wire import Span, read_traces_export
from runscore_store.records.traces import LockedTrace, TraceWait
from tests.support.api import shared


def exports_in(folder):
    for file in sorted(folder.glob("0*")):
        read = read_logs_export if "-logs" in file.name else read_traces_export
        yield read(file.read_bytes(), is_json=file.suffix == ".json").traces


def stored_events(exports, *, with_looks):
    """Does what ingest does, with the tables in memory. Returns the events, and how many a look stored."""
    traces, held, events, early = {}, defaultdict(dict), [], []

    def advance(trace, arrived, waited):
        update = TraceUpdate(trace, arrived, waited)
        update.add_held_spans(held[trace.trace_id])
        made = update.convert_ready_spans()
        kept = {key: text for key, text in held[trace.trace_id].items() if key not in trace.to_release}
        held[trace.trace_id] = kept | trace.to_hold
        trace.to_hold, trace.to_release = {}, []
        return made

    for export in exports:
        for trace_id, spans in export.items():
            new = LockedTrace(trace_id, "{}", False, False, None, False, False, False, 0, None, "[]", "[]")
            trace = traces.setdefault(trace_id, new)
            events += advance(trace, spans, None)
            if with_looks and trace.awaits_look:
                early += advance(trace, {}, TraceWait.FOR_A_LOOK)
    for trace in traces.values():
        events += advance(trace, {}, TraceWait.FOR_ROOT)
    return sorted(one.payload for one in events + early), len(early)


def one_span_at_a_time(exports):
    spans = [
        (trace_id, *one) for export in exports for trace_id in export for one in export[trace_id].items()
    ]
    return [{trace_id: {key: span}} for trace_id, key, span in sorted(spans, key=lambda one: one[2].end_ns)]


def under_a_late_root(exports):
    """Gives every span a `session.id`, and every trace a new root that comes last."""
    root = Span("f" * 16, "", "request", 1, 2 * 10**18, {}, {})

    def moved(span):
        attributes = span.attributes | {"session.id": "s1"}
        return replace(span, attributes=attributes, parent_id=span.parent_id or root.span_id)

    for export in exports:
        for trace_id, spans in export.items():
            yield {trace_id: {key: moved(span) for key, span in spans.items()}}
    yield {trace_id: {root.span_id: root} for export in exports for trace_id in export}


@pytest.mark.parametrize("whose", ["ours", "shared"])
def test_every_recording_gives_the_same_events_with_a_look_after_each_request(whose):
    parent = shared("traces") if whose == "shared" else Path(__file__).parent.parent / "otlp/recorded"
    early = 0
    for folder in filter(Path.is_dir, parent.iterdir()):
        exports = list(exports_in(folder))
        slowly = one_span_at_a_time(exports)
        for order in (exports, exports[::-1], slowly, list(under_a_late_root(slowly))):
            events, stored_early = stored_events(order, with_looks=True)
            assert events == stored_events(order, with_looks=False)[0], folder.name
            early += stored_early
    assert early > 0
