"""Whether a score is drawn as good, middling or bad, and on what scale."""

from collections.abc import Callable
from typing import NamedTuple

from runscore_contracts.money import dollars
from runscore_contracts.reading import Reading, Tone
from runscore_query.web import formats
from runscore_query.web.charts import Scale

_WRITERS: dict[str, Callable[[float], str]] = {"run/cost_usd": dollars, "run/duration_secs": formats.span}


class Graded(NamedTuple):
    text: str
    tone: Tone
    percent: float | None
    """The length of its bar, if it has a scale."""


class Grader(Reading):
    def grade(self, key: str, value: object) -> Graded:
        text = formats.score(value, self.is_unit(key))
        if not (isinstance(value, int | float) and (isinstance(value, bool) or formats.is_number(value))):
            return Graded(text, "plain", None)
        text, scale = text if isinstance(value, bool) else self.written(key, value, text), self.scale(key)
        text = _WRITERS[key](value) if key in _WRITERS else text
        return Graded(text, self.tone(key, value), Scale(*scale).height(value, digits=1) if scale else None)
