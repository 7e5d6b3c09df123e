"""Simulated comparisons, for measuring how often a verdict is wrong.

`python -m tests.support.steady` prints the figures that docs/how-to/regressions.md gives for them.
"""

from decimal import Decimal

import numpy

from runscore_domain.statistics import Evidence, Moments, SideSample, UnitChange, compare_means
from runscore_domain.within_tasks import TrialValues


def _passing(a, b):
    return lambda chance, n: chance.beta(a, b, n), lambda chance, level: chance.random(level.shape) < level


# Each kind has two functions: one draws how hard each task is, and one draws a run's score from that.
KINDS = {
    "passes 0.5": _passing(0.5, 0.5),
    "passes 0.98": _passing(4.9, 0.1),
    "skewed cost": (
        lambda chance, n: chance.normal(-3, 1, n),
        lambda chance, level: chance.lognormal(level, 0.7),
    ),
}


DESIGNS = {
    "8 and 200": ((8, 200), {}),
    "20 and 20": ((20, 20), {}),
    "500 and 20": ((500, 20), {}),
    "500 and 500": ((500, 500), {}),
    "25 other tasks, 4 trials": ((25, 25), {"trials": 4}),
    "10 tasks, 4 trials": ((10, 10), {"trials": 4, "paired": True}),
    "50 tasks": ((50, 50), {"paired": True}),
    "50 tasks, 4 trials": ((50, 50), {"trials": 4, "paired": True}),
}


def _moments(values):
    return Moments(len(values), Decimal(values.mean()), Decimal(values.var(ddof=1)))


def _verdict(old_trials, new_trials, *, paired):
    """Each side has a row for each trial, and a column for each task."""
    trials, old, new = len(old_trials), old_trials.mean(axis=0), new_trials.mean(axis=0)
    mean = numpy.concatenate([old, new]).mean()
    sides = (
        SideSample(_moments(side), trials * len(side), above=int((side > mean).sum())) for side in (old, new)
    )
    evidence = Evidence("a", *sides)
    if paired:
        evidence = evidence._replace(
            differences=_moments(new - old),
            changes=[UnitChange(None, None, *pair) for pair in zip(old, new, strict=True)],
            trial_values=[TrialValues(trials, trials, numpy.concatenate([old_trials, new_trials]).T.ravel())],
        )
    return compare_means([evidence], lambda key: None)[0].verdict


def false_verdict_rate(kind, sizes, *, trials=1, paired=False, repeats=2000):
    """Returns how often a comparison of two sides that do not differ says better or worse."""
    chance, (levels, scores) = numpy.random.default_rng(1), KINDS[kind]
    false = 0
    for _ in range(repeats):
        tasks = [levels(chance, sizes[0])] * 2 if paired else [levels(chance, size) for size in sizes]
        sides = (1.0 * scores(chance, numpy.tile(level, (trials, 1))) for level in tasks)
        false += _verdict(*sides, paired=paired) in ("better", "worse")
    return false / repeats


def share_of_suites_that_fail(*, broken, flaky, trials, repeats=2000):
    """Simulates 31 tasks. The `flaky` ones pass half of the time, and the `broken` ones never pass in the candidate."""
    chance, old = numpy.random.default_rng(1), numpy.repeat([1, 0.5], [31 - flaky, flaky])
    new = numpy.concatenate([numpy.zeros(broken), old[broken:]])
    suites = ((1.0 * (chance.random((trials, 31)) < rates) for rates in (old, new)) for _ in range(repeats))
    return sum(_verdict(*sides, paired=True) == "worse" for sides in suites) / repeats


if __name__ == "__main__":
    for kind in KINDS:
        print(
            kind, {name: false_verdict_rate(kind, sizes, **more) for name, (sizes, more) in DESIGNS.items()}
        )
    for broken, flaky, trials in [(0, 12, 3), (0, 31, 5), (4, 0, 3), (4, 4, 3), (4, 12, 3), (4, 12, 5)]:
        share = share_of_suites_that_fail(broken=broken, flaky=flaky, trials=trials)
        print(f"{broken} broken and {flaky} flaky of 31 tasks, {trials} trials: {share:.1%} fail")
