"""Turns sums over a comparison's units into the evidence on one score."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple

from runscore_contracts.comparisons import PerSide
from runscore_domain.statistics import Evidence, Moments, SideSample, UnitChange, are_sides_paired
from runscore_domain.within_tasks import TrialValues


class UnitSums(NamedTuple):
    """Holds the sums over those units of one side that are alike in the first three fields."""

    are_tasks: bool
    runs_each: int
    passes_each: int | None
    """This is None unless every run scored 0 or 1."""
    size: int
    total: Decimal
    squares: Decimal


class PairedUnitSums(NamedTuple):
    """Holds the sums over units that are on both sides."""

    baseline: UnitSums
    candidate: UnitSums
    products: Decimal
    changes: Sequence[UnitChange]
    trial_values: Sequence[float] = ()
    """These are `TrialValues.values`. A task with only two values, which are equal, may be left out."""


def build_score_evidence(
    key: str,
    baseline: list[UnitSums],
    candidate: list[UnitSums],
    pairs: list[PairedUnitSums],
    *,
    can_pass: bool,
) -> Evidence:
    scored = PerSide(baseline=_count_runs(baseline), candidate=_count_runs(candidate))
    old, new = [one.baseline for one in pairs], [one.candidate for one in pairs]
    unpaired_tasks = PerSide(
        baseline=_count_tasks(baseline) - _count_tasks(old),
        candidate=_count_tasks(candidate) - _count_tasks(new),
    )
    if not are_sides_paired(_count_units(old), _count_units(baseline), _count_units(candidate)):
        samples = _build_both_samples(baseline, candidate, can_pass)
        return Evidence(key, *samples, scored=scored, unpaired_tasks=unpaired_tasks)
    lone = [[one for one in side if not one.are_tasks] for side in (baseline, candidate)]
    is_by_task = all(one.are_tasks for one in old)
    with localcontext(prec=MAX_PREC):
        total = sum(one.candidate.total - one.baseline.total for one in pairs)
        squares = sum(one.baseline.squares + one.candidate.squares - 2 * one.products for one in pairs)
    return Evidence(
        key,
        *_build_both_samples(old, new, can_pass),
        differences=_moments_from_sums(_count_units(old), [Decimal(total)], [Decimal(squares)]),
        changes=[change for one in pairs for change in one.changes],
        scored=scored,
        without_task=_build_both_samples(lone[0], lone[1], False) if is_by_task and any(lone) else None,
        unpaired_tasks=unpaired_tasks,
        trial_values=[
            TrialValues(one.baseline.runs_each, one.candidate.runs_each, one.trial_values)
            for one in pairs
            if one.trial_values
        ],
    )


def _build_both_samples(
    baseline: list[UnitSums], candidate: list[UnitSums], can_pass: bool
) -> tuple[SideSample, SideSample]:
    has_trials = can_pass and any(
        _are_all_scores_binary(side) and any(one.are_tasks and one.runs_each > 1 for one in side)
        for side in (baseline, candidate)
    )
    return _build_sample(baseline, has_trials), _build_sample(candidate, has_trials)


def _build_sample(units: list[UnitSums], has_trials: bool) -> SideSample:
    tasks = [one for one in units if one.are_tasks]
    trials: Counter[tuple[int, int]] = Counter()
    for one in tasks if has_trials and _are_all_scores_binary(tasks) else ():
        trials[one.runs_each, one.passes_each or 0] += one.size
    totals, squares = (one.total for one in units), (one.squares for one in units)
    moments = _moments_from_sums(_count_units(units), totals, squares)
    return SideSample(moments, _count_runs(units), _count_units(tasks), trials=trials or None)


def _moments_from_sums(size: int, totals: Iterable[Decimal], squares: Iterable[Decimal]) -> Moments:
    """Nothing is rounded before the division, so equal values have no spread at all."""
    with localcontext(prec=MAX_PREC):
        total = sum(totals, Decimal(0))
        spread = size * sum(squares, Decimal(0)) - total * total
    return Moments(size, total / size if size else None, spread / (size * (size - 1)) if size > 1 else None)


def _are_all_scores_binary(units: list[UnitSums]) -> bool:
    return all(one.passes_each is not None for one in units)


def _count_units(units: list[UnitSums]) -> int:
    return sum(one.size for one in units)


def _count_runs(units: list[UnitSums]) -> int:
    return sum(one.size * one.runs_each for one in units)


def _count_tasks(units: list[UnitSums]) -> int:
    return sum(one.size for one in units if one.are_tasks)
