"""Finds the model spans that only repeat another, as when two instrumentations trace one call."""

from collections import defaultdict
from collections.abc import Iterator

from runscore_contracts.conversation.messages import first_present_value
from runscore_ingest.events.model_calls import is_usage_field
from runscore_ingest.otlp.span_fields import REQUEST_WORDS, RESPONSE_WORDS, SpanEventFields
from runscore_ingest.otlp.vocabularies import NAMES
from runscore_ingest.otlp.wire import Span

_MOST_COMPARED = 8


def find_duplicate_call_pairs(
    calls: list[Span], span_fields: dict[str, SpanEventFields]
) -> Iterator[tuple[Span, Span]]:
    """Yields each call with its duplicate. Concurrent calls of one instrumentation share a name, and are not paired."""
    alike: defaultdict[tuple[object, object], list[Span]] = defaultdict(list)
    for span in sorted(calls, key=lambda span: (span.start_ns, -span.end_ns)):
        closing = span_fields[span.span_id].closing
        if "input_tokens" in closing:
            earlier = alike[closing["input_tokens"], closing.get("output_tokens")]
            same = (one for one in earlier[-_MOST_COMPARED:] if _is_same_model_call(one, span, span_fields))
            if call := next(same, None):
                yield call, span
            else:
                earlier.append(span)


def _is_same_model_call(call: Span, span: Span, span_fields: dict[str, SpanEventFields]) -> bool:
    ids = [first_present_value(one.attributes, *NAMES.response_id) for one in (call, span)]
    replies = [span_fields[one.span_id].closing.get("content") for one in (call, span)]
    do_agree = all(mine is None or theirs is None or mine == theirs for mine, theirs in (ids, replies))
    return call.name != span.name and span.start_ns < call.end_ns and do_agree


def copy_missing_fields(call: SpanEventFields, twin: SpanEventFields) -> None:
    for mine, theirs, names in (
        (call.opening, twin.opening, REQUEST_WORDS),
        (call.closing, twin.closing, (*RESPONSE_WORDS, *filter(is_usage_field, twin.closing))),
    ):
        mine.update({name: theirs[name] for name in names if name in theirs and name not in mine})
