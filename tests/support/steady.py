"""Simulated scores, for measuring how often the verdicts and the alerts are wrong."""

from decimal import Decimal

import numpy

from runscore_domain import changes
from runscore_domain.statistics import Evidence, Moments, SideSample, UnitChange, compare_means

RUNS_A_MONTH = 30 * 200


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


def _moments(values):
    return Moments(len(values), Decimal(values.mean()), Decimal(values.var(ddof=1)))


def false_verdict_rate(kind, sizes, *, trials=1, paired=False, repeats=2000):
    """Returns how often a comparison of two sides that do not differ says better or worse."""
    chance, (levels, scores) = numpy.random.default_rng(1), KINDS[kind]
    false = 0
    for _ in range(repeats):
        tasks = [levels(chance, sizes[0])] * 2 if paired else [levels(chance, size) for size in sizes]
        old, new = (scores(chance, numpy.tile(level, (trials, 1))).mean(axis=0) for level in tasks)
        mean = numpy.concatenate([old, new]).mean()
        sides = (
            SideSample(_moments(side), trials * len(side), above=int((side > mean).sum()))
            for side in (old, new)
        )
        pairs = (
            (_moments(new - old), [UnitChange(None, None, *pair) for pair in zip(old, new, strict=True)])
            if paired
            else ()
        )
        (result,) = compare_means([Evidence("a", *sides, *pairs)], lambda key: None)
        false += result.verdict in ("better", "worse")
    return false / repeats


def runs_until_first_alert(values, start):
    """Returns how many runs after `start` the detector first alerts, or None. It checks after every run.

    For speed, the detector is asked only where the evidence, computed for all checks at once, is within 4 of enough.
    """
    ends, sizes = numpy.arange(start + 1, len(values) + 1)[:, None], numpy.array(changes.RECENT_SIZES)
    firsts, is_near = numpy.maximum(ends - changes.HISTORY, 0), False
    for share in changes.CUTS:
        poor = numpy.concatenate([[0], changes.mark_poor_runs(values, share).cumsum()])
        ratios = changes.fall_log_likelihood_ratio(
            poor[ends] - poor[ends - sizes], sizes, poor[ends] - poor[firsts], ends - firsts
        )
        is_near |= ratios.max(axis=1) > changes.LEAST_EVIDENCE - 4
    return next((int(end) - start for end in ends[is_near, 0] if changes.find_fall(values[:end], None)), None)


def share_of_months_with_a_false_alert(months):
    """Simulates a dashboard with four steady scores, whose window of a week gives it two weeks of history."""
    chance, size = numpy.random.default_rng(1), changes.HISTORY + RUNS_A_MONTH
    draws = (
        lambda: 1.0 * (chance.random(size) < 0.9),
        lambda: 1.0 * (chance.random(size) < 0.5),
        lambda: chance.integers(0, 5, size) / 4,
        lambda: -chance.lognormal(-3, 1, size),
    )
    return (
        sum(any(runs_until_first_alert(draw(), changes.HISTORY) for draw in draws) for _ in range(months))
        / months
    )


def median_runs_to_see_a_fall(repeats):
    """Simulates a pass rate that falls from 0.9 to 0.7."""
    chance, rates = numpy.random.default_rng(1), numpy.repeat([0.9, 0.7], [changes.HISTORY, 500])
    delays = [
        runs_until_first_alert(1.0 * (chance.random(len(rates)) < rates), changes.HISTORY) or 500
        for _ in range(repeats)
    ]
    return float(numpy.median(delays))
