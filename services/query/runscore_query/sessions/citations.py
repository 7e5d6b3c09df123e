"""The events that an evaluator's words point at."""

import re
from collections.abc import Iterator

from runscore_contracts.summaries import as_text

_CITATION = re.compile(r"\b([Ee]vents? [\[#]?)(\d{1,18}(?:, \d{1,18})*)\b")


def citations(reasoning: object) -> Iterator[tuple[str, int | None]]:
    """Cuts the words into plain text and the ids in `event 12` or `events [12, 15]`."""
    for index, part in enumerate(_CITATION.split(as_text(reasoning))):
        for piece in re.split("(, )", part) if index % 3 == 2 else [part]:
            yield piece, int(piece) if index % 3 == 2 and piece.isdigit() else None
