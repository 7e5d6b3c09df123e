"""Shows where a search found its phrase in an event."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from runscore_contracts.conversation.messages import structured
from runscore_contracts.jsontext import load_payload
from runscore_domain import phrases
from runscore_query.web.formats import shorten

_BEFORE, _AFTER = 50, 110
_LONGEST_MATCH = 160


class Hit(NamedTuple):
    event_id: int
    before: str
    match: str
    after: str


def hit_in(event_id: int, payload: str, terms: Iterable[str]) -> Hit | None:
    """In one of its texts if it can, and else in its JSON."""
    patterns = list(filter(None, map(phrases.compiled, terms)))
    for text in chain(_texts(load_payload(payload)), [payload]) if patterns else ():
        for found in filter(None, (pattern.search(text) for pattern in patterns)):
            start, end = found.span()
            before = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
            after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
            return Hit(event_id, before, shorten(found[0], _LONGEST_MATCH), after)
    return None


def _texts(value: object) -> Iterator[str]:
    value = structured(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
