"""Whether a score is drawn as good, middling or bad, and on what scale."""

from typing import NamedTuple

from runscore_contracts.reading import MeasureRules, Tone
from runscore_query.web import formats
from runscore_query.web.charts import Scale


class GradedValue(NamedTuple):
    text: str
    tone: Tone
    percent: float | None
    """The length of its bar, if it has a scale."""


class Grader(MeasureRules):
    def grade(self, key: str, value: object) -> GradedValue:
        text = formats.format_score(value, self.is_unit(key), key)
        if not (
            isinstance(value, int | float) and (isinstance(value, bool) or formats.is_finite_number(value))
        ):
            return GradedValue(text, "plain", None)
        text, scale = text if isinstance(value, bool) else self.format(key, value), self.scale(key)
        return GradedValue(
            text, self.tone(key, value), Scale(*scale).percent_of_scale(value, digits=1) if scale else None
        )
