"""Turns sums over a comparison's units into the evidence on one score."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple

from runscore_contracts.comparisons import PerSide
from runscore_domain.statistics import Change, Evidence, Moments, Sample, are_paired


class Units(NamedTuple):
    """Holds the sums over those units of one side that are alike in the first three fields."""

    are_tasks: bool
    runs_each: int
    passes_each: int | None
    """This is None unless every run scored 0 or 1."""
    size: int
    total: Decimal
    squares: Decimal


class Pairs(NamedTuple):
    """Holds the sums over units that are on both sides."""

    baseline: Units
    candidate: Units
    products: Decimal
    changes: Sequence[Change]


def evidence_on(
    key: str, baseline: list[Units], candidate: list[Units], pairs: list[Pairs], *, can_pass: bool
) -> Evidence:
    scored = PerSide(baseline=_runs(baseline), candidate=_runs(candidate))
    old, new = [one.baseline for one in pairs], [one.candidate for one in pairs]
    if not are_paired(_size(old), _size(baseline), _size(candidate)):
        return Evidence(key, *_samples(baseline, candidate, can_pass), scored=scored)
    lone = [[one for one in side if not one.are_tasks] for side in (baseline, candidate)]
    is_by_task = all(one.are_tasks for one in old)
    with localcontext(prec=MAX_PREC):
        total = sum(one.candidate.total - one.baseline.total for one in pairs)
        squares = sum(one.baseline.squares + one.candidate.squares - 2 * one.products for one in pairs)
    return Evidence(
        key,
        *_samples(old, new, can_pass),
        differences=_moments(_size(old), [Decimal(total)], [Decimal(squares)]),
        changes=[change for one in pairs for change in one.changes],
        scored=scored,
        without_task=_samples(lone[0], lone[1], False) if is_by_task and any(lone) else None,
        unpaired_tasks=PerSide(
            baseline=_tasks(baseline) - _tasks(old), candidate=_tasks(candidate) - _tasks(new)
        ),
    )


def _samples(baseline: list[Units], candidate: list[Units], can_pass: bool) -> tuple[Sample, Sample]:
    has_trials = can_pass and any(
        _are_binary(side) and _runs(side) > _size(side) for side in (baseline, candidate)
    )
    return _sample(baseline, has_trials), _sample(candidate, has_trials)


def _sample(units: list[Units], has_trials: bool) -> Sample:
    tasks = [one for one in units if one.are_tasks]
    trials: Counter[tuple[int, int]] = Counter()
    for one in tasks if has_trials and _are_binary(tasks) else ():
        trials[one.runs_each, one.passes_each or 0] += one.size
    moments = _moments(_size(units), (one.total for one in units), (one.squares for one in units))
    return Sample(moments, _runs(units), _size(tasks), trials=trials or None)


def _moments(size: int, totals: Iterable[Decimal], squares: Iterable[Decimal]) -> Moments:
    """Nothing is rounded before the division, so equal values have no spread at all."""
    with localcontext(prec=MAX_PREC):
        total = sum(totals, Decimal(0))
        spread = size * sum(squares, Decimal(0)) - total * total
    return Moments(size, total / size if size else None, spread / (size * (size - 1)) if size > 1 else None)


def _are_binary(units: list[Units]) -> bool:
    return all(one.passes_each is not None for one in units)


def _size(units: list[Units]) -> int:
    return sum(one.size for one in units)


def _runs(units: list[Units]) -> int:
    return sum(one.size * one.runs_each for one in units)


def _tasks(units: list[Units]) -> int:
    return sum(one.size for one in units if one.are_tasks)
