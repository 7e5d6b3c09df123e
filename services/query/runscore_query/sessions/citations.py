"""Finds the events that an evaluator's words cite."""

import re
from collections.abc import Container, Iterable, Iterator

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.summaries import value_as_text

_NUMBER = r"#?\d{1,18}\b"
_BETWEEN = r"(?:,? (?:and|or|&|to|through) |, ?| ?[-\u2013\u2014/] ?|\.\.)"
_CITATION = re.compile(rf"\bevents?(?: ids?)? [\[(]?{_NUMBER}(?:{_BETWEEN}{_NUMBER})*", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")


def _cited_number_matches(text: str) -> Iterator[re.Match[str]]:
    for citation in _CITATION.finditer(text):
        yield from _DIGITS.finditer(text, *citation.span())


def cited_event_ids(results: Iterable[Evaluation]) -> set[int]:
    words = (one for result in results for one in (result.summary, *(result.reasoning or {}).values()))
    return {int(number[0]) for one in words for number in _cited_number_matches(value_as_text(one))}


def split_at_citations(words: object, events: Container[int]) -> Iterator[tuple[str, int | None]]:
    """Splits the words into plain text and ids, as in `events 12 and 15` or `12-15`, that are among the `events`."""
    text, position = value_as_text(words), 0
    for number in _cited_number_matches(text):
        if int(number[0]) in events:
            yield text[position : number.start()], None
            yield number[0], int(number[0])
            position = number.end()
    yield text[position:], None
