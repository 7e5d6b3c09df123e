"""An exact test of whether the same tasks' trials differ between two sides.

A test on tasks' means cannot tell a few tasks that broke in every trial from a few that were unlucky once. This test
can. If nothing changed, each of a task's trials was as likely to be on the other side. So the candidate's number of
trials above their task's mean, which for a 0-or-1 score are its passes, follows a hypergeometric distribution.

Each task gets points for how far that number is from what is expected, and the test is on the sum of the points.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy import float64, intp
    from numpy.typing import NDArray

# Points are whole numbers, on a scale where the task that varies most has this standard deviation.
_WIDEST_SPREAD = 16
_MOST_POINTS = 20 * _WIDEST_SPREAD
# From this standard deviation on, 400 tasks or more make up the sum, and its distribution is a normal curve.
_NORMAL_FROM = 20 * _WIDEST_SPREAD


class TrialValues(NamedTuple):
    """Holds the values of those paired tasks that have the same numbers of trials."""

    baseline_trials: int
    tasks: Sequence[Sequence[float]]
    """Each task has the baseline's values, and then the candidate's."""


class _Deals(NamedTuple):
    """Has a row for each task, and a column for each number of high trials that the candidate could have got."""

    chances: "NDArray[float64]"
    points: "NDArray[float64]"
    observed_columns: "NDArray[intp]"

    @property
    def means(self) -> "NDArray[float64]":
        means: NDArray[float64] = (self.chances * self.points).sum(axis=1)
        return means

    @property
    def variances(self) -> "NDArray[float64]":
        variances: NDArray[float64] = (self.chances * (self.points - self.means[:, None]) ** 2).sum(axis=1)
        return variances

    @property
    def observed_points(self) -> int:
        return int(self.points[range(len(self.points)), self.observed_columns].sum())


def has_repeated_trials(groups: Sequence[TrialValues]) -> bool:
    return any(len(group.tasks[0]) > 2 for group in groups)


def within_tasks_p_value(groups: Sequence[TrialValues], *, has_risen: bool) -> float:
    """Returns a two-sided p-value for the candidate's being higher, if it `has_risen`, or else lower."""
    import numpy

    tables = [numpy.array(group.tasks, float) for group in groups]
    # The values are scaled down, so that the widest range of floats does not overflow.
    scale = max(numpy.abs(table).max() for table in tables) * (1 if has_risen else -1) or 1
    deals = [
        _list_deals(table / scale, group.baseline_trials) for table, group in zip(tables, groups, strict=True)
    ]
    if not (point := math.sqrt(max(one.variances.max() for one in deals)) / _WIDEST_SPREAD):
        return 1
    deals = [
        one._replace(points=numpy.rint(one.points / point).clip(-_MOST_POINTS, _MOST_POINTS)) for one in deals
    ]
    return min(2 * _chance_of_as_many_points(deals), 1)


def _list_deals(values: "NDArray[float64]", baseline_trials: int) -> _Deals:
    """The points rise with the square of a task's change, so that a few that broke outweigh many that are flaky."""
    import numpy
    from scipy.special import gammaln, softmax

    offsets, trials = values - values.mean(axis=1, keepdims=True), values.shape[1]
    is_high, drawn = offsets > 0, trials - baseline_trials
    highs, counts = is_high.sum(axis=1, keepdims=True), numpy.arange(drawn + 1)
    cells = counts, drawn - counts, highs - counts, baseline_trials - highs + counts
    # The logarithm of a negative number's factorial is infinite, which gives an impossible deal no chance.
    chances = softmax(-sum(gammaln(cell + 1) for cell in cells), axis=1)
    high_less_low = (
        (offsets * is_high).sum(axis=1, keepdims=True) * trials / (highs * (trials - highs)).clip(1)
    )
    change = high_less_low * (counts - drawn * highs / trials)
    return _Deals(chances, change * abs(change) / trials, is_high[:, baseline_trials:].sum(axis=1))


def _chance_of_as_many_points(deals: list[_Deals]) -> float:
    """Convolves the distributions of the tasks' points, by multiplying their Fourier transforms."""
    import numpy
    from scipy.special import ndtr

    mean, observed = sum(one.means.sum() for one in deals), sum(one.observed_points for one in deals)
    deviation = math.sqrt(sum(one.variances.sum() for one in deals))
    if deviation > _NORMAL_FROM:
        return float(ndtr((mean + _WIDEST_SPREAD - observed) / deviation))
    # The transform wraps round, so it is made wide enough that no chance worth counting lies beyond it.
    width = 2 ** math.ceil(math.log2(20 * deviation + 10 * _MOST_POINTS))
    spectrum = numpy.ones(width // 2 + 1, complex)
    for one in deals:
        has_points = (one.chances * abs(one.points)).any(axis=1)
        for chances, points in zip(one.chances[has_points], one.points[has_points].astype(int), strict=True):
            spectrum *= numpy.fft.rfft(numpy.bincount(points % width, chances, width))
    tail = numpy.arange(max(observed, round(mean) - width // 2), round(mean) + width // 2)
    return max(float(numpy.fft.irfft(spectrum)[tail % width].sum()), 0)
