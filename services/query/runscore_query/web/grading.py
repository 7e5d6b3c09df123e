"""Whether a score is drawn as good, middling or bad, and on what scale."""

from typing import NamedTuple

from runscore_contracts.reading import Reading, Tone
from runscore_query.web import formats
from runscore_query.web.charts import Scale


class Graded(NamedTuple):
    text: str
    tone: Tone
    percent: float | None
    """The length of its bar, if it has a scale."""


class Grader(Reading):
    def grade(self, key: str, value: object) -> Graded:
        text = formats.score(value, self.is_unit(key), key)
        if not (isinstance(value, int | float) and (isinstance(value, bool) or formats.is_number(value))):
            return Graded(text, "plain", None)
        text, scale = text if isinstance(value, bool) else self.format(key, value), self.scale(key)
        return Graded(text, self.tone(key, value), Scale(*scale).height(value, digits=1) if scale else None)
