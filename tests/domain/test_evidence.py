"""From sums over tasks and runs to the two samples of a comparison."""

from decimal import Decimal
from statistics import mean, variance

import pytest

from runscore_domain.evidence import PairedUnitSums, UnitSums, build_score_evidence


def unit(*scores, is_task=True):
    """Returns one task with a run for each score, or one run that has no task."""
    value = mean(Decimal(str(score)) for score in scores)
    passes = sum(scores) if set(scores) <= {0, 1} else None
    return UnitSums(is_task, len(scores), passes, 1, value, value * value)


def evidence(baseline, candidate, shared=0, can_pass=True):
    """The first `shared` units of the two sides are the same tasks."""
    pairs = [
        PairedUnitSums(old, new, old.total * new.total, [])
        for old, new in zip(baseline[:shared], candidate, strict=False)
    ]
    return build_score_evidence("quality", baseline, candidate, pairs, can_pass=can_pass)


def test_a_task_counts_once_by_the_mean_of_its_runs_and_a_run_with_no_task_is_a_unit():
    found = evidence([unit(1, 1, 1, 1), unit(0, 1), unit(0, is_task=False)], [unit(1)])
    assert found.baseline.moments == (3, Decimal("0.5"), Decimal("0.25"))
    assert (found.baseline.runs, found.baseline.tasks, found.differences) == (7, 2, None)
    assert found.candidate.moments == (1, 1, None)


def test_equal_values_have_no_spread_at_all():
    assert evidence([unit(0.1)] * 7, [unit(1e300)] * 3).baseline.moments.variance == 0


def test_paired_sides_use_only_the_shared_tasks_and_count_the_rest():
    old, new = [0.1 * number for number in range(9)], [0.5] * 9
    found = evidence([*map(unit, old), unit(99)], [*map(unit, new), unit(-99), unit(-99)], shared=9)
    differences = [after - before for before, after in zip(old, new, strict=True)]
    assert list(map(float, found.differences)) == pytest.approx([9, mean(differences), variance(differences)])
    assert (float(found.baseline.moments.mean), found.candidate.moments.mean) == (pytest.approx(0.4), 0.5)
    assert dict(found.unpaired_tasks) == {"baseline": 1, "candidate": 2}
    assert dict(found.scored) == {"baseline": 10, "candidate": 11}


def test_sides_that_share_under_nine_tenths_are_compared_whole():
    found = evidence([unit(1)] * 10, [unit(0)] * 10, shared=8)
    assert (found.differences, found.baseline.runs, found.candidate.runs) == (None, 10, 10)


def test_runs_with_no_task_are_set_apart_from_paired_tasks():
    found = evidence([unit(1)] * 10, [*[unit(1)] * 10, unit(0, is_task=False)], shared=10)
    assert found.candidate.moments.mean == 1
    assert [(side.runs, side.moments.mean) for side in found.without_task] == [(0, None), (1, 0)]


def test_trials_are_counted_only_for_a_repeated_score_of_0_or_1():
    repeated = [unit(1, 0), unit(0, 1), unit(1, 1, 1)]
    assert evidence(repeated, repeated).baseline.trials == {(2, 1): 2, (3, 3): 1}
    assert evidence(repeated, repeated, can_pass=False).baseline.trials is None
    assert evidence([unit(1), unit(0)], [unit(1)]).baseline.trials is None
    assert evidence([unit(1, 0.5)], [unit(1, 0.5)]).baseline.trials is None
