"""The geometry of the charts, in percentages, which the templates draw as SVG."""

from collections.abc import Sequence
from typing import NamedTuple

_TINY = 0.05


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def spanning(cls, values: Sequence[float], known: tuple[float, float] | None) -> "Scale":
        """From zero, so that a small change does not look like a large one. Tiny values get a scale of their own."""
        is_tiny = known == (0, 1) and 0 < max(values, default=0) < _TINY
        ends = [*(known if known and not is_tiny else [0]), *values]
        return cls(0, 1) if min(ends) == max(ends) else cls(min(ends), max(ends))

    def percent_of_scale(self, value: float, digits: int = 2) -> float:
        # Halved, so that the widest range of floats does not overflow.
        share = (value / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1)
        return round(100 * min(max(share, 0), 1), digits)


def bucket_middle_percent(index: int, count: int) -> float:
    """The middle of a bucket."""
    return round(100 * (index + 0.5) / count, 2)


def polyline_points(values: Sequence[float | None], scale: Scale) -> str:
    """Joins the buckets that have a value. A lone one is drawn as a dot."""
    points = [
        f"{bucket_middle_percent(index, len(values))},{100 - scale.percent_of_scale(value):.2f}"
        for index, value in enumerate(values)
        if value is not None
    ]
    return " ".join(points * 2 if len(points) == 1 else points)
