"""Finds a fall in a stream of scores. It is asked without end, so it is calibrated on months and not on one test.

Values are oldest first, and higher is better.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import ArrayLike, NDArray

HISTORY = 3000
FEWEST = 10
RECENT_SIZES = [int(FEWEST * 1.5**step) for step in range(12)]
LEAST_EVIDENCE = 11.5
LEAST_LIKE_EVIDENCE = 7.5
CUTS = 0.1, 0.5
"""A run is poor if it is within this share of the worst."""

_CALIBRATED_VALUES_A_DAY = 4 * 200
_LEAST_EFFECT = 0.03
_FEWEST_TO_RECOVER, _MOST_TO_RECOVER = 30, 100


class Fall(NamedTuple):
    before: float
    after: float
    runs: int


class LikeValues(NamedTuple):
    """Holds the values of the latest runs, and those of the earlier runs that are like them."""

    latest: Sequence[float]
    like: Sequence[float]
    rest: Sequence[float] = ()
    """These are the runs before the latest. With those that are like them, they show whether the level has moved."""
    like_rest: Sequence[float] = ()


LikeValuesFor = Callable[[int], LikeValues | None]
"""Takes a number of latest runs. It gives None if there are too few runs like them."""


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


def mark_poor_runs(values: "ArrayLike", share: float, among: "ArrayLike | None" = None) -> "NDArray[float64]":
    """Marks with 1 the values that are within about that share of the worst, `among` others or among themselves.

    Equal values stay together, so a 0-or-1 score marks its failures.
    """
    import numpy

    ranked = numpy.asarray(values if among is None else among, dtype=float)
    cut = numpy.quantile(ranked, share, method="lower")
    return numpy.where(
        numpy.less(values, cut) if cut == ranked.max() else numpy.less_equal(values, cut), 1.0, 0.0
    )


def extra_evidence_needed(scores: int, runs_a_day: int) -> float:
    """More scores and more runs give chance more tries. Each doubling of the ratio that is needed halves its wins."""
    return math.log(max(scores * runs_a_day / _CALIBRATED_VALUES_A_DAY, 1))


def find_fall(
    values: Sequence[float],
    span: float | None,
    newest: int = HISTORY,
    like_sources: Iterable[Sequence[LikeValuesFor]] = (),
    extra_evidence: float = 0,
) -> Fall | None:
    """`span` is the width of the scale, if there is one. A fall lies within the `newest` runs.

    It must also be clear against each kind of like runs. A kind's runs come from the first of its sources that has any.
    """
    import numpy

    scores = numpy.asarray(values[-HISTORY:], dtype=float)
    if not (falls := _falls_against_the_rest(scores, span, newest, LEAST_EVIDENCE + extra_evidence)):
        return None
    least = LEAST_LIKE_EVIDENCE + extra_evidence
    for sources in like_sources:
        each = ([(fall, like) for fall in falls if (like := source(fall.runs))] for source in sources)
        if compared := next(filter(None, each), None):
            falls = [fall for fall, like in compared if _is_worse_than_like_runs(like, scores, span, least)]
    return falls[0] if falls else None


def _falls_against_the_rest(
    scores: "NDArray[float64]", span: float | None, newest: int, least_evidence: float
) -> list[Fall]:
    """Returns a fall for each number of latest runs that are clearly worse than the rest, the clearest first."""
    import numpy

    sizes = numpy.array([size for size in RECENT_SIZES if size <= min(newest, len(scores) - FEWEST)])
    if not len(sizes):
        return []
    # Counting poor runs, and not averaging, keeps one huge cost or a rare failure from passing for a change.
    counts = (mark_poor_runs(scores, share)[::-1].cumsum() for share in CUTS)
    ratios = numpy.max(
        [fall_log_likelihood_ratio(poor[sizes - 1], sizes, poor[-1], len(scores)) for poor in counts], axis=0
    )
    clear = (int(sizes[at]) for at in numpy.argsort(-ratios, kind="stable") if ratios[at] > least_evidence)
    falls = (Fall(_mean(scores[:-runs]), _mean(scores[-runs:]), runs) for runs in clear)
    return [fall for fall in falls if _is_fall_large_enough(fall.before, fall.after, span)]


def _is_worse_than_like_runs(
    values: LikeValues, scores: "NDArray[float64]", span: float | None, least_evidence: float
) -> bool:
    if not values.latest:
        return False
    latest_size, like_size, rest_size, like_rest_size = map(len, values)
    for share in CUTS:
        latest, like, rest, like_rest = (mark_poor_runs(part, share, scores).sum() for part in values)
        expected = _mean(values.like)
        # If the score has risen since at all hours, a fall back to its old level is a fall.
        if _rise_in_poor_runs(rest, rest_size, like_rest, like_rest_size) > LEAST_LIKE_EVIDENCE:
            like *= (rest / rest_size) / (like_rest / like_rest_size)
            expected += _mean(values.rest) - _mean(values.like_rest)
        is_clear = _rise_in_poor_runs(like, like_size, latest, latest_size) > least_evidence
        if is_clear and _is_fall_large_enough(expected, _mean(values.latest), span):
            return True
    return False


def _rise_in_poor_runs(poor_before: float, size_before: int, poor: float, size: int) -> float:
    """Returns the log-likelihood ratio for the second group having the higher share of poor runs."""
    if not (size and size_before):
        return 0
    return float(fall_log_likelihood_ratio(poor, size, poor + poor_before, size + size_before))


def has_recovered(values_since: Sequence[float], level: float, span: float | None) -> bool:
    recent = values_since[-_MOST_TO_RECOVER:]
    return len(recent) >= _FEWEST_TO_RECOVER and not _is_fall_large_enough(level, _mean(recent), span)


def have_tasks_recovered(latest_and_before: Sequence[tuple[float, float]], span: float | None) -> bool:
    """Each task gives its latest value and its mean before the fall. A few tasks alone decide nothing."""
    if len(latest_and_before) < FEWEST:
        return True
    latest, before = zip(*latest_and_before, strict=True)
    return not _is_fall_large_enough(_mean(before), _mean(latest), span)


def _is_fall_large_enough(before: float, after: float, span: float | None) -> bool:
    return before - after > _LEAST_EFFECT * (span or abs(before))


def _mean(values: "ArrayLike") -> float:
    """Divides first, so that the largest floats do not overflow."""
    import numpy

    return float(numpy.divide(values, numpy.size(values)).sum())
