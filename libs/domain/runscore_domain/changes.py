"""Finds a fall in a stream of scores. It is asked without end, so it is calibrated on months and not on one test.

Values are oldest first, and higher is better.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import ArrayLike, NDArray

HISTORY = 3000
FEWEST = 10
RECENT_SIZES = [int(FEWEST * 1.5**step) for step in range(12)]
LEAST_EVIDENCE = 11.5
CUTS = 0.1, 0.5
"""A run is poor if it is within this share of the worst."""

_LEAST_EFFECT = 0.03
_FEWEST_TO_RECOVER, _MOST_TO_RECOVER = 30, 100


class Fall(NamedTuple):
    before: float
    after: float
    runs: int


def fall_log_likelihood_ratio(
    poor: "ArrayLike", size: "ArrayLike", all_poor: "ArrayLike", all_size: "ArrayLike"
) -> "NDArray[float64]":
    """Returns the log-likelihood ratio for the latest `size` runs having a higher share of poor runs than the rest."""
    import numpy
    from scipy.special import rel_entr

    recent, total = numpy.divide(poor, size), numpy.divide(all_poor, all_size)
    earlier_size = numpy.subtract(all_size, size)
    earlier = numpy.subtract(all_poor, poor) / earlier_size
    ratio = sum(
        runs * (rel_entr(share, total) + rel_entr(1 - share, 1 - total))
        for runs, share in ((size, recent), (earlier_size, earlier))
    )
    return numpy.where(recent > earlier, ratio, 0)


def mark_poor_runs(values: "NDArray[float64]", share: float) -> "NDArray[float64]":
    """Marks about that share of the runs with 1. Equal values stay together, so a 0-or-1 score marks its failures."""
    import numpy

    cut = numpy.quantile(values, share, method="lower")
    return numpy.where(values < cut if cut == values.max() else values <= cut, 1.0, 0.0)


def find_fall(values: Sequence[float], span: float | None, newest: int = HISTORY) -> Fall | None:
    """`span` is the width of the scale, if there is one. A fall lies within the `newest` runs."""
    import numpy

    scores = numpy.asarray(values[-HISTORY:], dtype=float)
    sizes = numpy.array([size for size in RECENT_SIZES if size <= min(newest, len(scores) - FEWEST)])
    if not len(sizes):
        return None
    # Counting poor runs, and not averaging, keeps one huge cost or a rare failure from passing for a change.
    counts = (mark_poor_runs(scores, share)[::-1].cumsum() for share in CUTS)
    ratios = numpy.max(
        [fall_log_likelihood_ratio(poor[sizes - 1], sizes, poor[-1], len(scores)) for poor in counts], axis=0
    )
    if ratios.max() <= LEAST_EVIDENCE:
        return None
    runs = int(sizes[ratios.argmax()])
    fall = Fall(_mean(values[-HISTORY:-runs]), _mean(values[-runs:]), runs)
    return fall if _is_fall_large_enough(fall.before, fall.after, span) else None


def has_recovered(values_since: Sequence[float], level: float, span: float | None) -> bool:
    recent = values_since[-_MOST_TO_RECOVER:]
    return len(recent) >= _FEWEST_TO_RECOVER and not _is_fall_large_enough(level, _mean(recent), span)


def _is_fall_large_enough(before: float, after: float, span: float | None) -> bool:
    return before - after > _LEAST_EFFECT * (span or abs(before))


def _mean(values: Sequence[float]) -> float:
    return float(sum(value / len(values) for value in values))
