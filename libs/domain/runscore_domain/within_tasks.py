"""An exact test of whether the same tasks' trials differ between two sides.

A test on tasks' means cannot tell a few tasks that broke in every trial from a few that were unlucky once. This test
can. If nothing changed, each of a task's trials was as likely to be on the other side. So the candidate's number of
trials above their task's mean, which for a 0-or-1 score are its passes, follows a hypergeometric distribution.

Each task gets points for how far that number is from what is expected, and the test is on the sum of the points.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy import bool_, float64, intp
    from numpy.typing import NDArray

# Points are whole numbers, on a scale where the task that varies most has this standard deviation.
_WIDEST_SPREAD = 16
_MOST_POINTS = 20 * _WIDEST_SPREAD
# From this standard deviation on, 400 tasks or more make up the sum, and its distribution is a normal curve.
_NORMAL_FROM = 20 * _WIDEST_SPREAD


class TrialValues(NamedTuple):
    """Holds the values of those paired tasks that have the same numbers of trials."""

    baseline_trials: int
    candidate_trials: int
    values: Sequence[float]
    """These go task by task. Each task has the baseline's values, and then the candidate's."""


class _Deals(NamedTuple):
    """Has an entry for each task and each number of high trials that the candidate could have got in it."""

    tasks: "NDArray[intp]"
    chances: "NDArray[float64]"
    points: "NDArray[float64]"
    is_observed: "NDArray[bool_]"

    def variance_of_each_task(self) -> "NDArray[Any]":
        import numpy

        means = numpy.bincount(self.tasks, self.chances * self.points)
        return numpy.bincount(self.tasks, self.chances * (self.points - means[self.tasks]) ** 2)


def has_repeated_trials(groups: Sequence[TrialValues]) -> bool:
    return any(group.baseline_trials + group.candidate_trials > 2 for group in groups)


def within_tasks_p_value(groups: Sequence[TrialValues], *, has_risen: bool) -> float:
    """Returns a two-sided p-value for the candidate's being higher, if it `has_risen`, or else lower."""
    import numpy

    values = numpy.concatenate([group.values for group in groups])
    sizes = numpy.array([(group.baseline_trials, group.candidate_trials) for group in groups])
    tasks_of_each = [len(group.values) for group in groups] // sizes.sum(axis=1)
    # The values are scaled down, so that the widest range of floats does not overflow.
    scale = abs(values).max() * (1 if has_risen else -1) or 1
    deals = _list_deals(values / scale, *sizes.repeat(tasks_of_each, axis=0).T)
    if not (point := math.sqrt(deals.variance_of_each_task().max()) / _WIDEST_SPREAD):
        return 1
    whole_points = numpy.rint(deals.points / point).clip(-_MOST_POINTS, _MOST_POINTS)
    return min(2 * _chance_of_as_many_points(deals._replace(points=whole_points)), 1)


def _owners_and_places(sizes: "NDArray[intp]") -> tuple["NDArray[intp]", "NDArray[intp]"]:
    """For lists of these sizes laid end to end, returns each item's list, and its place in that list."""
    import numpy

    owners = numpy.arange(len(sizes)).repeat(sizes)
    return owners, numpy.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]


def _list_deals(
    values: "NDArray[float64]", old_trials: "NDArray[intp]", new_trials: "NDArray[intp]"
) -> _Deals:
    """The points rise with the square of a task's change, so that a few that broke outweigh many that are flaky."""
    import numpy
    from scipy.special import gammaln

    trials = old_trials + new_trials
    owners, places = _owners_and_places(trials)
    offsets = values - (numpy.bincount(owners, values) / trials)[owners]
    highs = numpy.bincount(owners, offsets > 0).astype(int)
    new_highs = numpy.bincount(owners, (offsets > 0) & (places >= old_trials[owners]))
    high_less_low = numpy.bincount(owners, offsets.clip(0)) * trials / (highs * (trials - highs)).clip(1)

    fewest = (highs - old_trials).clip(0)
    tasks, steps = _owners_and_places(numpy.minimum(highs, new_trials) - fewest + 1)
    dealt, log_factorials = fewest[tasks] + steps, gammaln(numpy.arange(trials.max() + 1) + 1)
    margins = (
        log_factorials[[old_trials, new_trials, highs, trials - highs]].sum(axis=0) - log_factorials[trials]
    )
    cells = [dealt, new_trials[tasks] - dealt, highs[tasks] - dealt, (old_trials - highs)[tasks] + dealt]
    chances = numpy.exp(margins[tasks] - log_factorials[cells].sum(axis=0))
    change = high_less_low[tasks] * (dealt - (new_trials * highs / trials)[tasks])
    return _Deals(tasks, chances, change * abs(change) / trials[tasks], dealt == new_highs[tasks])


def _chance_of_as_many_points(deals: _Deals) -> float:
    """Convolves the distributions of the tasks' points, by multiplying their Fourier transforms."""
    import numpy
    from scipy.special import ndtr

    mean, observed = float(deals.chances @ deals.points), int(deals.points[deals.is_observed].sum())
    deviation = math.sqrt(deals.variance_of_each_task().sum())
    if deviation > _NORMAL_FROM:
        return float(ndtr((mean + _WIDEST_SPREAD - observed) / deviation))
    # The transform wraps round, so it is made wide enough that no chance worth counting lies beyond it.
    width = 2 ** math.ceil(math.log2(20 * deviation + 10 * _MOST_POINTS))
    spectrum = numpy.ones(width // 2 + 1, complex)
    for task in numpy.unique(deals.tasks[deals.points != 0]):
        own = slice(*deals.tasks.searchsorted([task, task + 1]))
        spectrum *= numpy.fft.rfft(
            numpy.bincount(deals.points[own].astype(int) % width, deals.chances[own], width)
        )
    tail = numpy.arange(max(observed, round(mean) - width // 2), round(mean) + width // 2)
    return max(float(numpy.fft.irfft(spectrum)[tail % width].sum()), 0)
