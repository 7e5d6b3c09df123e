"""An exact test of whether the same tasks' trials differ between two sides.

A test on tasks' means cannot tell a few tasks that broke in every trial from a few that were unlucky once. This test
can. If nothing changed, each of a task's trials was as likely to be on the other side. So the candidate's number of
trials above their task's mean, which for a 0-or-1 score are its passes, follows a known distribution.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_HIGHEST_WEIGHT = 32
# Once the statistic's standard deviation is this many times what one trial can add, its distribution is a normal curve.
_NORMAL_FROM = 10


class TrialValues(NamedTuple):
    """Holds the values of those paired tasks that have the same numbers of trials."""

    baseline_trials: int
    tasks: Sequence[Sequence[float]]
    """Each task has the baseline's values, and then the candidate's."""


class _TaskKind(NamedTuple):
    trials: int
    candidate_trials: int
    high_trials: int
    """This counts the trials of both sides that are above the task's mean."""
    weight: int

    @property
    def mean(self) -> float:
        return self.weight * self.candidate_trials * self.high_trials / self.trials

    @property
    def variance(self) -> float:
        others = (self.trials - self.high_trials) * (self.trials - self.candidate_trials)
        return self.weight * self.mean * others / (self.trials * (self.trials - 1))


def has_repeated_trials(groups: Sequence[TrialValues]) -> bool:
    return any(len(group.tasks[0]) > 2 for group in groups)


def within_tasks_p_value(groups: Sequence[TrialValues], *, has_risen: bool) -> float:
    """Returns a two-sided p-value for the candidate's being higher, if it `has_risen`, or else lower."""
    kinds, observed = _count_task_kinds(groups, 1 if has_risen else -1)
    return min(2 * _chance_of_at_least(observed, kinds), 1) if kinds else 1


def _count_task_kinds(groups: Sequence[TrialValues], sign: int) -> tuple[Counter[_TaskKind], int]:
    """Also returns the statistic, which is the weighted number of the candidate's high trials.

    A task's weight is the gap between its high and its low trials, so that a fall outweighs the noise of other tasks.
    """
    import numpy

    tables = [numpy.array(group.tasks) for group in groups]
    # The values are scaled down, so that the widest range of floats does not overflow.
    scale = sign * max(numpy.abs(table).max() for table in tables) or 1
    parts = []
    for group, table in zip(groups, tables, strict=True):
        offsets = table / scale - (table / scale).mean(axis=1, keepdims=True)
        is_high, trials = offsets > 0, table.shape[1]
        highs = is_high.sum(axis=1)
        gaps = (offsets * is_high).sum(axis=1) * trials / numpy.maximum(highs * (trials - highs), 1)
        candidate_highs = is_high[:, group.baseline_trials :].sum(axis=1)
        columns = numpy.broadcast_arrays(trials, trials - group.baseline_trials, highs, gaps, candidate_highs)
        parts.append(numpy.array(columns)[:, (highs > 0) & (highs < trials)])
    *counts, gaps, candidate_highs = numpy.concatenate(parts, axis=1)
    if not len(gaps):
        return Counter(), 0
    weights = numpy.maximum(numpy.rint(gaps / gaps.max() * _HIGHEST_WEIGHT), 1).astype(int)
    weights //= numpy.gcd.reduce(weights)
    rows = numpy.array([*counts, weights], int).T.tolist()
    return Counter(map(_TaskKind._make, rows)), int(weights @ candidate_highs)


def _chance_of_at_least(observed: int, kinds: Counter[_TaskKind]) -> float:
    """Convolves the tasks' hypergeometric distributions, by multiplying their Fourier transforms."""
    import numpy
    from scipy.special import gammaln, ndtr, softmax

    mean = sum(tasks * kind.mean for kind, tasks in kinds.items())
    deviation = math.sqrt(sum(tasks * kind.variance for kind, tasks in kinds.items()))
    heaviest = max(kind.weight for kind in kinds)
    if deviation > _NORMAL_FROM * heaviest:
        return float(ndtr((mean + 0.5 - observed) / deviation))
    # The transform wraps round, so it is made wide enough that no chance worth counting lies beyond it.
    width = 2 ** math.ceil(math.log2(24 * deviation + 40 * heaviest))
    spectrum = numpy.ones(width // 2 + 1, complex)
    for (trials, drawn, high, weight), tasks in kinds.items():
        counts = numpy.arange(max(drawn + high - trials, 0), min(drawn, high) + 1)
        cells = numpy.array([counts, high - counts, drawn - counts, trials - high - drawn + counts])
        chances = softmax(-gammaln(cells + 1).sum(axis=0))
        spectrum *= numpy.fft.rfft(numpy.bincount(weight * counts % width, chances, width)) ** tasks
    lowest, beyond = round(mean) - width // 2, round(mean) + width // 2
    tail = numpy.arange(max(observed, lowest), beyond) % width
    return max(float(numpy.fft.irfft(spectrum)[tail].sum()), 0)
