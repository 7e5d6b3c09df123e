"""Whether a score is drawn as good, middling or bad, and on what scale."""

from typing import Literal, NamedTuple

from runscore_domain.reading import Reading
from runscore_query.web import formats
from runscore_query.web.charts import Scale

Tone = Literal["good", "warn", "bad", "plain"]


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
        tone, scale = self._tone(key, value), self.scale(key)
        # 0.499 is red, so it must not read 0.50.
        digits = 3
        while not isinstance(value, bool) and self._tone(key, float(text.replace(",", ""))) != tone:
            text, digits = f"{value:.{digits}g}", digits + 1
        return Graded(text, tone, Scale(*scale).height(value, digits=1) if scale else None)

    def _tone(self, key: str, value: float) -> Tone:
        if not (bounds := self.bounds(key)):
            return "plain"
        green, amber = (self.reaches(key, value, bound) for bound in bounds)
        return "good" if green else "warn" if amber else "bad"
