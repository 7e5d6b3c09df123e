"""Finds the model spans that only repeat another, as when two instrumentations trace one call."""

import re
from collections import defaultdict
from collections.abc import Iterator

from runscore_contracts.conversation.messages import first_present_value
from runscore_ingest.events.model_calls import is_usage_field
from runscore_ingest.otlp.span_fields import REQUEST_WORDS, RESPONSE_WORDS, SpanEventFields
from runscore_ingest.otlp.span_identity import stated_models
from runscore_ingest.otlp.vocabularies import NAMES
from runscore_ingest.otlp.wire import Span

_MOST_COMPARED = 8
_PROVIDER_OR_VERSION = re.compile(r"^.*/|[-@](?:latest|\d{4}-\d\d-\d\d|\d{8}|0\d{2,3})$")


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
    if call.name == span.name or span.start_ns >= call.end_ns:
        return False
    ids = [first_present_value(one.attributes, *NAMES.response_id) for one in (call, span)]
    replies = [span_fields[one.span_id].closing.get("content") for one in (call, span)]
    if not all(mine is None or theirs is None or mine == theirs for mine, theirs in (ids, replies)):
        return False
    mine, theirs = (
        {_PROVIDER_OR_VERSION.sub("", name) for name in stated_models(one)} for one in (call, span)
    )
    return None not in ids or not (mine and theirs) or not mine.isdisjoint(theirs)


def copy_missing_fields(call: SpanEventFields, twin: SpanEventFields) -> None:
    call.take_missing(twin, REQUEST_WORDS, (*RESPONSE_WORDS, *filter(is_usage_field, twin.closing)))
