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
LEAST_EVIDENCE = 12.2
LEAST_SUSPICION = 6
"""With this much evidence against the rest, a fall may still be clear against like runs."""
CUTS = 0.1, 0.5
"""A run is poor if it is within this share of the worst."""

_CALIBRATED_VALUES_A_DAY = 4 * 200
_LEAST_EFFECT = 0.03
# Taking the level to have risen can start an alert, so that needs more evidence than taking it to have sunk.
_LEAST_EVIDENCE_OF_A_RISE, _LEAST_EVIDENCE_OF_A_SINKING = 7.5, 2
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
    """These are runs from before the latest. With those that are like them, they show whether the level has moved."""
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


def may_have_fallen(values: Sequence[float], span: float | None) -> bool:
    """If this is false, `find_fall` finds nothing, whatever the like runs."""
    return bool(_suspected_falls(values[-HISTORY:], span, HISTORY))


def find_fall(
    values: Sequence[float],
    span: float | None,
    newest: int = HISTORY,
    like_sources: Iterable[Sequence[LikeValuesFor]] = (),
    extra_evidence: float = 0,
) -> Fall | None:
    """`span` is the width of the scale, if there is one. A fall lies within the `newest` runs.

    It must hold against each kind of like runs, which come from the first of that kind's sources that has any.
    With no like runs, it must be clear against the rest.
    """
    values, least = values[-HISTORY:], LEAST_EVIDENCE + extra_evidence
    evidence = _suspected_falls(values, span, newest)
    falls, was_compared = list(evidence), False
    for sources in like_sources if falls else ():
        each = ([(fall, like) for fall in falls if (like := source(fall.runs))] for source in sources)
        if compared := next(filter(None, each), None):
            was_compared = True
            falls = [
                fall
                for fall, like in compared
                if _holds_against_like_runs(
                    like,
                    values,
                    span,
                    least,
                    is_clear_already=evidence[fall] > least and len(like.latest) == fall.runs,
                )
            ]
    return next((fall for fall in falls if was_compared or evidence[fall] > least), None)


def _suspected_falls(values: Sequence[float], span: float | None, newest: int) -> dict[Fall, float]:
    """Returns the falls that the latest runs suggest against the rest, each with its evidence, the clearest first."""
    import numpy

    scores = numpy.asarray(values, dtype=float)
    sizes = numpy.array([size for size in RECENT_SIZES if size <= min(newest, len(scores) - FEWEST)])
    if not len(sizes):
        return {}
    # Counting poor runs, and not averaging, keeps one huge cost or a rare failure from passing for a change.
    counts = (mark_poor_runs(scores, share)[::-1].cumsum() for share in CUTS)
    ratios = numpy.max(
        [fall_log_likelihood_ratio(poor[sizes - 1], sizes, poor[-1], len(scores)) for poor in counts], axis=0
    )
    falls = {
        Fall(_mean(scores[:-runs]), _mean(scores[-runs:]), runs): ratio
        for ratio, runs in sorted(zip(ratios.tolist(), sizes.tolist(), strict=True), reverse=True)
        if ratio > LEAST_SUSPICION
    }
    return {
        fall: ratio for fall, ratio in falls.items() if _is_fall_large_enough(fall.before, fall.after, span)
    }


def _holds_against_like_runs(
    values: LikeValues,
    history: Sequence[float],
    span: float | None,
    least_evidence: float,
    *,
    is_clear_already: bool,
) -> bool:
    """A fall that is clear already, against the rest, also holds if its like runs were no worse than the rest."""
    if not values.latest:
        return False
    rest, are_like_runs_ordinary = history[: -len(values.latest)], True
    for share in CUTS:
        like_share, like_mean = _like_runs_at_todays_level(values, history, share)
        poor = mark_poor_runs(values.latest, share, history).sum()
        evidence = _rise_in_poor_runs(
            like_share * len(values.like), len(values.like), poor, len(values.latest)
        )
        if evidence > least_evidence and _is_fall_large_enough(like_mean, _mean(values.latest), span):
            return True
        are_like_runs_ordinary &= like_share <= mark_poor_runs(rest, share, history).mean()
    return is_clear_already and are_like_runs_ordinary


def _like_runs_at_todays_level(
    values: LikeValues, history: Sequence[float], share: float
) -> tuple[float, float]:
    """Returns their share of poor runs and their mean, each moved as the score has moved since at other hours."""
    like, now, then = (
        mark_poor_runs(part, share, history) for part in (values.like, values.rest, values.like_rest)
    )
    has_risen = _rise_in_poor_runs(now.sum(), len(now), then.sum(), len(then)) > _LEAST_EVIDENCE_OF_A_RISE
    has_sunk = _rise_in_poor_runs(then.sum(), len(then), now.sum(), len(now)) > _LEAST_EVIDENCE_OF_A_SINKING
    if not (has_risen or has_sunk):
        return float(like.mean()), _mean(values.like)
    odds = _odds_of_a_poor_run(like) * _odds_of_a_poor_run(now) / _odds_of_a_poor_run(then)
    return odds / (1 + odds), _mean(values.like) + _mean(values.rest) - _mean(values.like_rest)


def _odds_of_a_poor_run(marks: "NDArray[float64]") -> float:
    return float((marks.sum() + 0.5) / (len(marks) - marks.sum() + 0.5))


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
