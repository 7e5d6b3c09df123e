"""Simulated judges that are too kind, for the corrected rate. `python -m tests.support.biased` prints the figures."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product

import numpy
from scipy.stats import beta

from runscore_domain.labels import figures
from runscore_domain.labels.pairs import ScoreLabelPairs
from runscore_domain.labels.samples import DrawnRun, ScoredTotals

RATES = (0.4, 0.6, 0.8, 0.9, 0.97)
LABELS = (20, 50, 200)
# For each judge, the share of good runs and the share of bad runs that it passes.
KIND, GOOD, STRICT = (0.95, 0.4), (0.97, 0.03), (0.7, 0.05)

_SESSIONS = 5000
_DRAWN_AT = datetime(2026, 3, 1, tzinfo=UTC)


@dataclass
class Runs:
    """Each array has an item for each run. The first runs are those that were drawn, and version 1 scored them all."""

    chance: numpy.random.Generator
    people: numpy.ndarray
    labels: int
    judge: tuple[float, float] = KIND

    def __post_init__(self):
        self.scores = {"1": self._verdicts(self.judge), "2": self._verdicts(STRICT)}
        self.is_drawn = numpy.arange(_SESSIONS) < self.labels
        self.has_second, self.has_failed, self.is_skipped, self.came_later = numpy.zeros((4, _SESSIONS), bool)

    def _verdicts(self, judge):
        return (self.chance.random(_SESSIONS) < numpy.where(self.people, *judge)).astype(float)

    def some(self, of_the_good, of_the_bad):
        return self.chance.random(_SESSIONS) < numpy.where(self.people > 0.5, of_the_good, of_the_bad)

    def set_quality(self, where, rate):
        self.people = numpy.where(where, self.chance.random(_SESSIONS) < rate, self.people)
        self.scores = {"1": self._verdicts(self.judge), "2": self._verdicts(STRICT)}

    @property
    def truth(self):
        return self.people[~self.has_failed].mean()

    def agreement(self):
        """Returns what the product makes of the runs, given them as its store would."""
        scored, versions = defaultdict(dict), numpy.where(self.has_second, "2", "1")
        for version, period in product("12", (0, 1)):
            scores = self.scores[version][
                (versions == version) & (self.came_later == period) & ~self.has_failed
            ]
            if len(scores):
                scored[version][period] = ScoredTotals(len(scores), int((scores >= 0.5).sum()), scores.sum())
        drawn = [
            DrawnRun(
                [float(self.people[run])],
                _DRAWN_AT,
                {version: self.scores[version][run] for version in {"1", str(versions[run])}},
                frozenset() if self.has_failed[run] else frozenset([str(versions[run])]),
            )
            for run in numpy.flatnonzero(self.is_drawn & ~self.is_skipped)
        ]
        skipped = int((self.is_drawn & self.is_skipped).sum())
        paired = ScoreLabelPairs(
            "quality", "ok", 0.5, 0.5, [], drawn, label_ends=(0, 1), skipped_runs=skipped
        )
        return paired.measure_agreement(scored)


def nothing_changes(runs):
    """One version"""


def labelled_are_rescored(runs):
    """A stricter version scores the labelled runs again"""
    runs.has_second = runs.is_drawn


def new_runs_get_the_new_version(runs):
    """The same, and then as many new runs as there were"""
    runs.came_later = numpy.arange(_SESSIONS) >= _SESSIONS // 2
    runs.has_second = runs.is_drawn | runs.came_later


def labelled_rescores_fail(runs):
    """It scores the labelled runs again, and fails on 5% of the good and 50% of the bad"""
    runs.has_failed = runs.is_drawn & runs.some(0.05, 0.5)
    runs.has_second = runs.is_drawn & ~runs.has_failed


def all_rescores_may_fail(runs):
    """It scores all runs again, and fails as often"""
    runs.has_failed = runs.some(0.05, 0.5)
    runs.has_second = ~runs.has_failed


def one_release_is_rescored(runs):
    """It scores again only the half of the runs that a poor release made"""
    runs.has_second = runs.some(0.5, 0.5)
    runs.set_quality(runs.has_second, 0.3)


def later_runs_are_worse(runs):
    """As many runs come after the draw, and only 30% of them are good"""
    runs.came_later = numpy.arange(_SESSIONS) >= _SESSIONS // 2
    runs.set_quality(runs.came_later, 0.3)


def hard_runs_are_skipped(runs):
    """Reviewers skip 2% of the good runs and 30% of the bad"""
    runs.is_skipped = runs.some(0.02, 0.3)


CHANGES = (
    labelled_are_rescored,
    new_runs_get_the_new_version,
    labelled_rescores_fail,
    all_rescores_may_fail,
    one_release_is_rescored,
    hard_runs_are_skipped,
    later_runs_are_worse,
)


def simulate(change, rate, labels, times, judge=KIND):
    """Yields the runs and the corrected rate, which is None where the product gives none."""
    chance = numpy.random.default_rng(labels + round(100 * rate))
    for _ in range(times):
        change(runs := Runs(chance, chance.random(_SESSIONS) < rate, labels, judge))
        yield runs, runs.agreement().corrected


def coverage(change, rate, labels, times):
    """Returns, for each time that a rate was given, whether its interval held the truth."""
    found = simulate(change, rate, labels, times)
    return [given.interval[0] <= runs.truth <= given.interval[1] for runs, given in found if given]


def width_against_labels_alone(rate, labels, times):
    """Returns how wide the interval is under a good judge, as a share of the width from the labels alone."""
    widths = []
    for runs, given in simulate(nothing_changes, rate, labels, times, GOOD):
        passes = runs.people[:labels].sum()
        alone = beta.ppf([0.025, 0.975], passes + 0.5, labels - passes + 0.5)
        widths.append((numpy.ptp(given.interval), numpy.ptp(alone)))
    return numpy.divide(*numpy.mean(widths, axis=0))


def coverage_for_grades(change, labels, times):
    """Returns how often the interval holds the mean of five grades. Version 1 is too kind, and 2 too strict."""
    chance, covered = numpy.random.default_rng(labels), 0
    for _ in range(times):
        grades = chance.choice(5, _SESSIONS, p=[0.03, 0.05, 0.12, 0.3, 0.5]) / 4
        change(runs := Runs(chance, grades, labels))
        for version, bias in (("1", 0.125), ("2", -0.25)):
            runs.scores[version] = numpy.clip(grades + chance.normal(bias, 0.15, _SESSIONS), 0, 1)
        low, high = runs.agreement().corrected_mean.interval
        covered += low <= runs.truth <= high
    return covered / times


def _print_coverage(change, rates, label_counts, times):
    cases = [coverage(change, *case, times) for case in product(rates, label_counts)]
    given, each = sum(cases, []), [numpy.mean(case) for case in cases if len(case) > times / 2]  # noqa: RUF017
    held = (
        f"{numpy.mean(given):.1%} ({min(each):.1%} to {max(each):.1%})"
        if each
        else f"{sum(given)} of {len(given)}"
    )
    print(f"{change.__doc__}: a rate in {len(given) / times / len(cases):.1%}; held {held}", flush=True)


if __name__ == "__main__":
    figures.DRAWS = 4000
    _print_coverage(nothing_changes, RATES, LABELS, 500)
    for change in CHANGES:
        _print_coverage(change, (0.6, 0.9), (50, 200), 500)
    widths = [width_against_labels_alone(*case, 50) for case in product(RATES, LABELS)]
    print(f"A good judge's width is {min(widths):.2f}x to {max(widths):.2f}x")
    for change in (nothing_changes, new_runs_get_the_new_version):
        held = [f"{coverage_for_grades(change, labels, 500):.1%}" for labels in LABELS]
        print(f"Grades. {change.__doc__}: held {', '.join(held)}")
