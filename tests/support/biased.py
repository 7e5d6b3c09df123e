"""A simulated judge that is too kind, for the corrected rate. `python -m tests.support.biased` prints its figures."""

from itertools import product

import numpy
from scipy.stats import beta

from runscore_domain.labels import figures
from runscore_domain.labels.pairs import ScoredSessionTotals

RATES = (0.4, 0.6, 0.8, 0.9, 0.97)
LABELS = (20, 50, 200)
# For each of two judges, the share of good runs and the share of bad runs that it passes.
KIND, GOOD = (0.95, 0.4), (0.97, 0.03)

_SESSIONS = 5000


def coverage_and_widths(rate, labels, judge, times):
    """Returns how often the interval holds people's true rate, its mean width, and the width from labels alone."""
    chance, found = numpy.random.default_rng(labels + round(100 * rate)), []
    for _ in range(times):
        people = chance.random(_SESSIONS) < rate
        passes = chance.random(_SESSIONS) < numpy.where(people, *judge)
        low, high = figures.corrected_pass_rate(
            passes.mean(), list(zip(passes[:labels], people[:labels], strict=True))
        ).interval
        alone = beta.ppf([0.025, 0.975], people[:labels].sum() + 0.5, labels - people[:labels].sum() + 0.5)
        found.append((low <= people.mean() <= high, high - low, alone[1] - alone[0]))
    return numpy.mean(found, axis=0)


def coverage_for_grades(labels, times):
    """Returns how often the interval holds the mean of grades from 1 to 5, when the judge adds half a grade."""
    chance, covered = numpy.random.default_rng(labels), 0
    for _ in range(times):
        grades = chance.choice(5, _SESSIONS, p=[0.03, 0.05, 0.12, 0.3, 0.5]) / 4
        scores = numpy.clip(grades + chance.normal(0.125, 0.15, _SESSIONS), 0, 1)
        sample = list(zip(scores[:labels], grades[:labels], strict=True))
        low, high = figures.corrected_label_mean(
            ScoredSessionTotals(_SESSIONS, 0, scores.mean()), sample
        ).interval
        covered += low <= grades.mean() <= high
    return covered / times


if __name__ == "__main__":
    for rate, labels in product(RATES, LABELS):
        (covered, *_), (_, width, alone) = (
            coverage_and_widths(rate, labels, judge, 1000) for judge in (KIND, GOOD)
        )
        print(
            f"rate {rate}, {labels} labels: covered {covered:.1%}; a good judge's width is {width / alone:.2f}x"
        )
    for labels in LABELS:
        print(f"grades, {labels} labels: covered {coverage_for_grades(labels, 1000):.1%}")
