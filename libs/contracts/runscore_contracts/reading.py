"""How measures are read: by a dashboard's own settings, then by their definitions, then by the defaults."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Literal, Self

from runscore_contracts.analysis import Aggregate
from runscore_contracts.dashboards import Display, Thresholds
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.figures import format_together
from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_contracts.measures import MeasureFields, check_thresholds, measure_name

Tone = Literal["good", "warn", "bad", "plain"]

_GREEN, _AMBER = 0.8, 0.5
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
# A key that ends in one of these is an amount, even while all of its values lie within 0..1.
_AMOUNTS = re.compile(
    "calls|cost|count|dollars|duration|errors|failures|latency|ms|price|retries|seconds|secs|steps|tokens|turns|usd"
    "|violations"
)


@dataclass(frozen=True)
class MeasureRules:
    definitions: Mapping[str, MeasureFields]
    display: Display = field(default_factory=Display)
    unbounded: frozenset[str] = frozenset()
    """The keys that leave 0..1 in the slice in view."""

    def with_values_in_view(self, values: Iterable[tuple[str, object]]) -> Self:
        """For the slice that has these keys and values."""
        outside = (key for key, value in values if isinstance(value, int | float) and not 0 <= value <= 1)
        return replace(self, unbounded=frozenset(outside))

    def with_results_in_view(self, results: Iterable[Evaluation | None]) -> Self:
        return self.with_values_in_view(
            (measure_name(one.evaluator, key), value)
            for one in results
            if one
            for key, value in islice((one.scores or {}).items(), MAX_SCORE_KEYS)
        )

    def with_aggregate_in_view(self, aggregate: Aggregate) -> Self:
        ends = ((one.key, end) for one in aggregate.score_stats for end in (one.min, one.max))
        return self.with_values_in_view(ends)

    def _definition(self, key: str) -> MeasureFields:
        return self.definitions.get(key) or MeasureFields()

    def stated_lower_is_better(self, key: str) -> bool | None:
        """Whether lower is better, or None if nobody has said."""
        own = self.display.scores.get(key, Thresholds())
        if "lower_is_better" in own.model_fields_set:
            return own.lower_is_better
        defined = self._definition(key).lower_is_better
        return (self.display.thresholds.lower_is_better or None) if defined is None else defined

    def lower_is_better(self, key: str) -> bool:
        return bool(self.stated_lower_is_better(key))

    def is_direction_assumed(self, key: str) -> bool:
        """Thresholds of its own say which way is better, too."""
        own = self.display.scores.get(key, Thresholds()), self._definition(key)
        lacks_thresholds = all(one.green is None or one.amber is None for one in own)
        return self.stated_lower_is_better(key) is None and lacks_thresholds

    def scale(self, key: str) -> tuple[float, float] | None:
        definition = self._definition(key)
        if definition.low is not None and definition.high is not None:
            return definition.low, definition.high
        is_amount = _AMOUNTS.fullmatch("".join(_WORD.findall(key)[-1:]).lower())
        return None if key in self.unbounded or is_amount else (0, 1)

    def is_unit(self, key: str) -> bool:
        return self.scale(key) == (0, 1)

    def green_and_amber(self, key: str) -> tuple[float, float] | None:
        """Green and amber. A measure with no scale, such as a count, has none until it is given its own."""
        definition, shared = self._definition(key), self.display.thresholds
        is_lower = self.lower_is_better(key)
        settings: list[Thresholds | MeasureFields] = [self.display.scores.get(key, Thresholds())]
        if definition.lower_is_better in (None, is_lower):
            settings.append(definition)
        for own in settings:
            if given := [bound for bound in (own.green, own.amber) if bound is not None]:
                # Thresholds that were set for the other direction turn round with it.
                green, amber = sorted((given[0], given[-1]), reverse=not is_lower)
                return green, amber
        if not (scale := self.scale(key)):
            return None
        defaults = (1 - _GREEN, 1 - _AMBER) if shared.lower_is_better else (_GREEN, _AMBER)
        shares = [
            default if bound is None else bound
            for bound, default in zip((shared.green, shared.amber), defaults, strict=True)
        ]
        if is_lower != shared.lower_is_better:
            shares = [1 - share for share in shares]
        green, amber = (float(f"{scale[0] * (1 - share) + scale[1] * share:.12g}") for share in shares)
        return green, amber

    def check_own_thresholds(self) -> None:
        """Refuses thresholds of the dashboard's that contradict their direction."""
        shared = self.display.thresholds
        pairs = {
            key: (own.green, own.amber, self.lower_is_better(key)) for key, own in self.display.scores.items()
        }
        pairs["other scores"] = shared.green, shared.amber, shared.lower_is_better
        for name, (green, amber, is_lower) in pairs.items():
            try:
                check_thresholds(green, amber, lower_is_better=is_lower)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

    def reaches(self, key: str, value: float, bound: float) -> bool:
        return value <= bound if self.lower_is_better(key) else value >= bound

    def tone(self, key: str, value: float) -> Tone:
        if not (bounds := self.green_and_amber(key)):
            return "plain"
        green, amber = (self.reaches(key, value, bound) for bound in bounds)
        return "good" if green else "warn" if amber else "bad"

    def format(self, key: str, value: float) -> str:
        """Writes a value with its unit, and with more digits where fewer would put it across a threshold."""
        bounds = self.green_and_amber(key) or ()
        near = [bound for bound in bounds if round(bound, 2) != bound or not self.reaches(key, value, bound)]
        return self.format_together(key, value, *near)[0]

    def format_together(self, key: str, *values: float) -> list[str]:
        return format_together(key, *values, is_unit=self.is_unit(key))
