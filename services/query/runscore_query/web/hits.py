"""Shows where a search found its phrase in an event."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from runscore_contracts.conversation.messages import parsed_if_json
from runscore_contracts.jsontext import parse_payload
from runscore_domain import phrases
from runscore_query.web.formats import shortened

_BEFORE, _AFTER = 50, 110
_LONGEST_MATCH = 160


class SearchHit(NamedTuple):
    event_id: int
    before: str
    match: str
    after: str


def first_hit_in_payload(event_id: int, payload: str, terms: Iterable[str]) -> SearchHit | None:
    """In one of its texts if it can, and else in its JSON."""
    patterns = list(filter(None, map(phrases.compile_phrase_regex, terms)))
    for text in chain(_texts_within(parse_payload(payload)), [payload]) if patterns else ():
        for found in filter(None, (pattern.search(text) for pattern in patterns)):
            start, end = found.span()
            before = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
            after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
            return SearchHit(event_id, before, shortened(found[0], _LONGEST_MATCH), after)
    return None


def _texts_within(value: object) -> Iterator[str]:
    value = parsed_if_json(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_within(item)
