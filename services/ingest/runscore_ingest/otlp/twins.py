"""Finds the model spans that only repeat another, as when two instrumentations trace one call."""

from collections import defaultdict
from collections.abc import Iterator

from runscore_contracts.conversation.messages import first
from runscore_ingest.otlp.describing import REQUEST_WORDS, RESPONSE_WORDS, TOKENS, Told
from runscore_ingest.otlp.vocabularies import NAMES
from runscore_ingest.otlp.wire import Span

_MOST_COMPARED = 8


def side_by_side(calls: list[Span], told: dict[str, Told]) -> Iterator[tuple[Span, Span]]:
    """Each pair is a call and its twin. Calls that one instrumentation makes at once share a name, and are not."""
    alike: defaultdict[tuple[object, object], list[Span]] = defaultdict(list)
    for span in sorted(calls, key=lambda span: (span.start_ns, -span.end_ns)):
        closing = told[span.span_id].closing
        if "input_tokens" in closing:
            earlier = alike[closing["input_tokens"], closing.get("output_tokens")]
            if call := next((one for one in earlier[-_MOST_COMPARED:] if _is_twin(one, span, told)), None):
                yield call, span
            else:
                earlier.append(span)


def _is_twin(call: Span, span: Span, told: dict[str, Told]) -> bool:
    def agree(mine: object, theirs: object) -> bool:
        return mine is None or theirs is None or mine == theirs

    return (
        call.name != span.name
        and span.start_ns < call.end_ns
        and agree(*(first(one.attributes, *NAMES.response_id) for one in (call, span)))
        and agree(*(told[one.span_id].closing.get("content") for one in (call, span)))
    )


def borrow(call: Told, twin: Told) -> None:
    """Gives the call whatever only its twin has."""
    for mine, theirs, names in (
        (call.opening, twin.opening, REQUEST_WORDS),
        (call.closing, twin.closing, (*RESPONSE_WORDS, *TOKENS)),
    ):
        mine.update({name: theirs[name] for name in names if name in theirs and name not in mine})
