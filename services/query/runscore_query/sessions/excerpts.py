"""Cuts long text so that both its ends, and what was found, stay in view."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

Phrase = re.Pattern[str]

_AROUND_A_MATCH = 200
_MOST_MATCHES = 50
_MOST_LINES_PER_CHARACTER = 1 / 60
_NOT_WORTH_CUTTING = 300


class ExcerptPiece(NamedTuple):
    kind: Literal["text", "match", "cut"]
    start: int
    text: str


def excerpt_pieces(text: str, most: int, phrase: Phrase | None = None) -> Iterator[ExcerptPiece]:
    """The pieces add up to the text. About `most` characters are kept, and fewer if the text's lines are short."""
    matches = [found.span() for found in islice(phrase.finditer(text), _MOST_MATCHES)] if phrase else []
    head = _length_of_first_lines(text[: most * 3 // 4])
    tail = _length_of_first_lines(text[-(most // 4) :][::-1])
    near_matches = [(start - _AROUND_A_MATCH, end + _AROUND_A_MATCH) for start, end in matches]
    cuts, kept_to = [], head
    for start, end in [*near_matches, (len(text) - tail, len(text))]:
        if min(start, len(text) - tail) - kept_to > _NOT_WORTH_CUTTING:
            cuts.append((kept_to, min(start, len(text) - tail)))
        kept_to = max(kept_to, end)

    position = 0
    for start, end in sorted([*matches, *cuts]):
        yield ExcerptPiece("text", position, text[position:start])
        yield ExcerptPiece("cut" if (start, end) in cuts else "match", start, text[start:end])
        position = end
    yield ExcerptPiece("text", position, text[position:])


def _length_of_first_lines(text: str) -> int:
    most = max(round(len(text) * _MOST_LINES_PER_CHARACTER), 3)
    return len("\n".join(text.split("\n", most)[:most]))
