"""Whether a difference between two means is more than chance."""

import math
from collections.abc import Collection
from decimal import Decimal
from typing import NamedTuple

from runscore_contracts.analysis import ScoreComparison, Side

FEWEST = 20
_ALPHA = 0.05


class Moments(NamedTuple):
    """In decimals, so that no score is too large to square."""

    size: int = 0
    mean: Decimal | None = None
    variance: Decimal | None = None


class Evidence(NamedTuple):
    key: str
    baseline: Moments
    candidate: Moments
    differences: Moments | None
    """Within each session, if the sides are the same sessions."""


def compare_means(evidence: list[Evidence], lower_is_better: Collection[str]) -> list[ScoreComparison]:
    """Each interval is a plain 95% one. The verdicts allow for testing several keys, by Holm's method."""
    results = [_test(one) for one in evidence]
    tested = sorted((one for one in results if one.p_value is not None), key=lambda one: one.p_value or 0)
    adjusted = 0.0
    for rank, one in enumerate(tested):
        one.p_value = adjusted = min(max(adjusted, (len(tested) - rank) * (one.p_value or 0)), 1)
        improved = ((one.difference or 0) < 0) == (one.key in lower_is_better)
        one.verdict = "no_clear_change" if adjusted >= _ALPHA else "better" if improved else "worse"
    return results


def _test(evidence: Evidence) -> ScoreComparison:
    """Student's paired t-test, or Welch's."""
    from scipy.special import stdtr, stdtrit

    key, baseline, candidate, differences = evidence
    sides = (
        Side(count=one.size, avg=None if one.mean is None else _finite(one.mean))
        for one in (baseline, candidate)
    )
    result = ScoreComparison(
        key=key,
        **dict(zip(("baseline", "candidate"), sides, strict=True)),
        difference=None,
        interval=None,
        paired=differences is not None,
        p_value=None,
        verdict="too_few",
    )
    if baseline.mean is None or candidate.mean is None:
        return result
    difference = candidate.mean - baseline.mean
    result.difference = _finite(difference)
    samples = [differences] if differences else [baseline, candidate]
    if any(one.size < 2 for one in samples):
        return result
    shares = [(one.variance or Decimal(0)) / one.size for one in samples]
    error = sum(shares, Decimal(0)).sqrt()
    margin, p_value = Decimal(0), float(not difference)
    if error:
        freedom = float(
            error**4 / sum(share**2 / (one.size - 1) for share, one in zip(shares, samples, strict=True))
        )
        margin = error * Decimal(float(stdtrit(freedom, 1 - _ALPHA / 2)))
        p_value = float(2 * stdtr(freedom, -abs(float(difference / error))))
    if not differences:
        p_value = max(p_value, _pooled_p_value(baseline, candidate, difference))
    result.interval = _finite(difference - margin), _finite(difference + margin)
    result.p_value = p_value if min(baseline.size, candidate.size) >= FEWEST else None
    return result


def _pooled_p_value(baseline: Moments, candidate: Moments, difference: Decimal) -> float:
    """A small side of a pass-or-fail score is often all passes. Welch's test takes that for no spread at all,
    and would give a false verdict a third of the time, so Student's test on the pooled spread must agree with it.
    """
    from scipy.special import stdtr

    freedom = baseline.size + candidate.size - 2
    pooled = (
        sum(((one.variance or 0) * Decimal(one.size - 1) for one in (baseline, candidate)), Decimal(0))
        / freedom
    )
    error = (pooled / baseline.size + pooled / candidate.size).sqrt()
    return float(2 * stdtr(freedom, -abs(float(difference / error)))) if error else float(not difference)


def _finite(number: Decimal) -> float:
    return math.nextafter(value, 0) if math.isinf(value := float(number)) else value
