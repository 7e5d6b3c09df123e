"""Whether a score is drawn as good, middling or bad, and on what scale."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from runscore_domain.dashboards import Display
from runscore_query.web import formats

Tone = Literal["good", "warn", "bad", "plain"]


class Graded(NamedTuple):
    text: str
    tone: Tone
    percent: float | None
    """The length of its bar, if it has a scale."""


@dataclass(frozen=True)
class Grader:
    display: Display
    unbounded: frozenset[str]

    def is_unit(self, key: str) -> bool:
        return key not in self.unbounded

    def lower_is_better(self, key: str) -> bool:
        return self.display.lower_is_better(key)

    def grade(self, key: str, value: object) -> Graded:
        text = formats.score(value, self.is_unit(key))
        if not (isinstance(value, int | float) and (isinstance(value, bool) or formats.is_number(value))):
            return Graded(text, "plain", None)
        tone: Tone = "plain"
        if bounds := self.display.bounds(key, is_unit=self.is_unit(key)):
            green, amber = (self.display.reaches(key, value, bound) for bound in bounds)
            tone = "good" if green else "warn" if amber else "bad"
        return Graded(text, tone, round(100 * value, 1) if self.is_unit(key) else None)
