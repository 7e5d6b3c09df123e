"""Whether a score is drawn as good, middling or bad, and on what scale."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from runscore_contracts.dashboards import Display, Thresholds
from runscore_query.pages import formats
from runscore_store import dashboards, facets
from runscore_store.database import Database

Tone = Literal["good", "warn", "bad", "plain"]

_GREEN, _AMBER = 0.8, 0.5


class Graded(NamedTuple):
    text: str
    tone: Tone
    percent: float | None
    """The length of its bar, if it has a scale."""


@dataclass(frozen=True)
class Grader:
    display: Display
    unbounded: frozenset[str]

    @classmethod
    async def load(cls, database: Database, display: Display | None = None) -> Self:
        """Away from a dashboard, a score is read as the oldest dashboard that has settings for it reads it."""
        if display is None:
            saved = [board.definition.display for board in await dashboards.list_all(database)]
            display = Display(scores={key: own for one in reversed(saved) for key, own in one.scores.items()})
        return cls(display, frozenset(await facets.values(database, facets.Facet.UNBOUNDED_SCORE_KEY)))

    def is_unit(self, key: str) -> bool:
        return key not in self.unbounded

    def lower_is_better(self, key: str) -> bool:
        own = self.display.scores.get(key, Thresholds())
        return (own if "lower_is_better" in own.model_fields_set else self.display.thresholds).lower_is_better

    def thresholds(self, key: str) -> tuple[float, float] | None:
        """Green and amber. A count or a cost has none until it is given its own."""
        own, shared = self.display.scores.get(key, Thresholds()), self.display.thresholds
        given = [bound for bound in (own.green, own.amber) if bound is not None]
        if given:
            return given[0], given[-1]
        if not self.is_unit(key):
            return None
        defaults = (1 - _GREEN, 1 - _AMBER) if shared.lower_is_better else (_GREEN, _AMBER)
        green, amber = (
            default if bound is None else bound
            for bound, default in zip((shared.green, shared.amber), defaults, strict=True)
        )
        if self.lower_is_better(key) != shared.lower_is_better:
            green, amber = 1 - green, 1 - amber
        return round(green, 12), round(amber, 12)

    def grade(self, key: str, value: object) -> Graded:
        text = formats.score(value, self.is_unit(key))
        if not (isinstance(value, int | float) and formats.is_number(value)):
            return Graded(text, "plain", None)
        tone: Tone = "plain"
        if thresholds := self.thresholds(key):
            sign = -1 if self.lower_is_better(key) else 1
            green, amber = (sign * value >= sign * bound for bound in thresholds)
            tone = "good" if green else "warn" if amber else "bad"
        return Graded(text, tone, round(100 * value, 1) if self.is_unit(key) else None)
