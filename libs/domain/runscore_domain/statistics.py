"""Tests whether a difference between two means is more than chance.

A unit is a task, a burst of a repeated request, or a run that is in neither.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from runscore_contracts.comparisons import PerSide, RunsWithoutTask, ScoreComparison, Side, TaskChange
from runscore_domain.within_tasks import TrialValues, has_repeated_trials, within_tasks_p_value

FEWEST = 20
ALPHA = 0.05
_POWER = 0.8
_MOST_TRIALS = 20
# A few failures on one side should cost neither the pairing nor a value of pass^k.
_NEARLY_ALL = 0.9
# The sign test is a second chance, so it gets a small part of the error rate.
_SIGNS_HANDICAP = 25


class Moments(NamedTuple):
    """The moments are taken over units. They are decimals, so that no score is too large to square."""

    size: int = 0
    mean: Decimal | None = None
    variance: Decimal | None = None


class SideSample(NamedTuple):
    moments: Moments
    runs: int
    tasks: int = 0
    above: int = 0
    """This counts the units above the mean of both sides. Only an exact test needs it."""
    trials: Mapping[tuple[int, int], int] | None = None
    """For repeated trials of a 0-or-1 score, this counts the tasks by their numbers of trials and of passes."""


class UnitChange(NamedTuple):
    task_id: str | None
    agent_id: str | None
    baseline: float
    candidate: float


class Evidence(NamedTuple):
    key: str
    baseline: SideSample
    candidate: SideSample
    differences: Moments | None = None
    """These are the moments of the differences within each unit, if the sides are paired."""
    changes: Sequence[UnitChange] = ()
    """These are the paired tasks that changed. Where the pairs are few, the other units are included too."""
    scored: PerSide = PerSide()
    unpaired_tasks: PerSide = PerSide()
    without_task: tuple[SideSample, SideSample] | None = None
    """These are the runs that pairing by task leaves out."""
    trial_values: Sequence[TrialValues] = ()


def are_sides_paired(shared: int, *sizes: int) -> bool:
    return shared >= _NEARLY_ALL * min(sizes) > 0


def compare_means(
    evidence: list[Evidence], lower_is_better: Callable[[str], bool | None]
) -> list[ScoreComparison]:
    """Each interval is a plain 95% one. The verdicts allow for testing several keys, by Holm's method."""
    keys = sum(map(_has_both_sides, evidence))
    results = [_compare_score(one, lower_is_better(one.key), keys) for one in evidence]
    tested = (pair for pair in zip(results, evidence, strict=True) if _has_both_sides(pair[1]))
    adjusted = 0.0
    for rank, (result, one) in enumerate(sorted(tested, key=lambda pair: pair[0].p_value or 0)):
        result.p_value = adjusted = min(max(adjusted, (keys - rank) * (result.p_value or 0)), 1)
        worse, better = len(result.worse_tasks), len(result.better_tasks)
        if adjusted < ALPHA:
            result.verdict = "better" if ((result.difference or 0) < 0) == result.lower_is_better else "worse"
        # One wild value can hide from the mean that nearly every task moved one way.
        elif (by_signs := _SIGNS_HANDICAP * keys * sign_test_p_value(better, worse)) < ALPHA:
            result.verdict = "worse" if worse > better else "better"
            result.p_value = by_signs
        elif _has_too_few_units(one):
            result.p_value = None
        else:
            result.verdict = "no_clear_change"
    return results


def sign_test_p_value(mended: int, broke: int) -> float:
    """The test is two-sided."""
    from scipy.special import bdtr

    return min(float(2 * bdtr(min(mended, broke), mended + broke, 0.5)), 1) if mended + broke else 1


def _has_both_sides(evidence: Evidence) -> bool:
    return bool(evidence.baseline.runs and evidence.candidate.runs)


def _has_too_few_units(evidence: Evidence) -> bool:
    return min(evidence.baseline.moments.size, evidence.candidate.moments.size) < FEWEST


def _compare_score(evidence: Evidence, lower_is_better: bool | None, keys: int) -> ScoreComparison:
    difference = (evidence.candidate.moments.mean or Decimal(0)) - (evidence.baseline.moments.mean or 0)
    result = ScoreComparison(
        key=evidence.key,
        scored=evidence.scored,
        unpaired_tasks=evidence.unpaired_tasks,
        baseline=_summarise_side(evidence.baseline),
        candidate=_summarise_side(evidence.candidate),
        difference=_nearest_finite_float(difference) if _has_both_sides(evidence) else None,
        paired=evidence.differences is not None,
        lower_is_better=bool(lower_is_better),
        direction_assumed=lower_is_better is None,
    )
    if result.difference is None:
        return result
    if result.paired and evidence.baseline.tasks:
        _add_task_changes(result, evidence)
    if evidence.without_task:
        runs = Evidence(evidence.key, *evidence.without_task)
        result.runs_without_task = _compare_runs_without_task(runs, lower_is_better, keys)
    is_tested_twice = has_repeated_trials(evidence.trial_values)
    _add_t_test(result, evidence, difference, 2 * keys if is_tested_twice else keys)
    if _has_too_few_units(evidence):
        result.p_value = (
            _sign_flip_p_value(evidence.changes) if result.paired else _fisher_p_value(evidence, difference)
        )
    if is_tested_twice:
        # The two tests share the error rate equally.
        within = within_tasks_p_value(evidence.trial_values, has_risen=difference > 0) if difference else 1
        result.p_value = min(2 * (result.p_value or 0), 2 * within, 1)
    return result


def _compare_runs_without_task(runs: Evidence, lower_is_better: bool | None, keys: int) -> RunsWithoutTask:
    found = _compare_score(runs, lower_is_better, keys)
    is_clear = not _has_too_few_units(runs) and keys * (found.p_value or 0) < ALPHA
    is_worse = is_clear and ((found.difference or 0) > 0) == found.lower_is_better
    return RunsWithoutTask(baseline=found.baseline, candidate=found.candidate, is_worse=is_worse)


def _summarise_side(sample: SideSample) -> Side:
    return Side(
        count=sample.runs,
        avg=None if sample.moments.mean is None else _nearest_finite_float(sample.moments.mean),
        tasks=sample.tasks,
        pass_k=_pass_k_rates(sample.trials) if sample.trials else None,
    )


def _pass_k_rates(trials: Mapping[tuple[int, int], int]) -> list[float]:
    """For each k, returns the share of a task's sets of k trials that all pass, averaged over tasks with k trials."""
    found = []
    for k in range(1, _MOST_TRIALS + 1):
        enough = {pair: tasks for pair, tasks in trials.items() if pair[0] >= k}
        if sum(enough.values()) < _NEARLY_ALL * sum(trials.values()):
            break
        chances = (
            tasks * math.comb(passes, k) / math.comb(runs, k) for (runs, passes), tasks in enough.items()
        )
        found.append(math.fsum(chances) / sum(enough.values()))
    return found


def _add_task_changes(result: ScoreComparison, evidence: Evidence) -> None:
    largest_first = sorted(
        (one for one in evidence.changes if one.task_id is not None),
        key=lambda one: (-abs(one.candidate - one.baseline), one.agent_id, one.task_id),
    )
    result.tasks = evidence.baseline.tasks
    result.task_changes = [
        TaskChange(**one._asdict(), is_worse=(one.candidate > one.baseline) == result.lower_is_better)
        for one in largest_first
    ]
    result.worse_tasks = [one.task_id for one in result.task_changes if one.is_worse]
    result.better_tasks = [one.task_id for one in result.task_changes if not one.is_worse]


def _add_t_test(result: ScoreComparison, evidence: Evidence, difference: Decimal, tests: int) -> None:
    """Uses Student's paired t-test if the sides are paired, and Welch's test if they are not."""
    from scipy.special import stdtr, stdtrit

    sides = evidence.baseline.moments, evidence.candidate.moments
    samples = [evidence.differences] if evidence.differences else sides
    if any(one.size < 2 for one in samples):
        return
    shares = [(one.variance or Decimal(0)) / one.size for one in samples]
    error = sum(shares, Decimal(0)).sqrt()
    margin, result.p_value = Decimal(0), float(not difference)
    if error:
        spread = sum(share**2 / (one.size - 1) for share, one in zip(shares, samples, strict=True))
        freedom = float(error**4 / spread)
        margin = error * Decimal(float(stdtrit(freedom, 1 - ALPHA / 2)))
        result.p_value = float(2 * stdtr(freedom, -abs(float(difference / error))))
        errors_apart = stdtrit(freedom, 1 - ALPHA / tests / 2) + stdtrit(freedom, _POWER)
        result.detectable = _nearest_finite_float(error * Decimal(float(errors_apart)))
    if not result.paired:
        result.p_value = max(result.p_value, _pooled_p_value(*sides, difference))
    result.interval = _nearest_finite_float(difference - margin), _nearest_finite_float(difference + margin)


def _pooled_p_value(baseline: Moments, candidate: Moments, difference: Decimal) -> float:
    """A small side of a pass-or-fail score is often all passes. Welch's test takes that for no spread at all,
    and would give a false verdict a third of the time, so Student's test on the pooled spread must agree with it.
    """
    from scipy.special import stdtr

    freedom = baseline.size + candidate.size - 2
    squares = ((one.variance or 0) * Decimal(one.size - 1) for one in (baseline, candidate))
    pooled = sum(squares, Decimal(0)) / freedom
    error = (pooled / baseline.size + pooled / candidate.size).sqrt()
    return float(2 * stdtr(freedom, -abs(float(difference / error)))) if error else float(not difference)


def _sign_flip_p_value(changes: Sequence[UnitChange]) -> float:
    """If nothing changed, each difference was as likely with the other sign. This tries every way."""
    import numpy

    # The values are scaled down, so that the widest range of floats does not overflow.
    differences = [one.candidate / 64 - one.baseline / 64 for one in changes]
    sums = numpy.zeros(1)
    for difference in differences:
        sums = numpy.concatenate([sums + difference, sums - difference])
    return float(numpy.mean(numpy.abs(sums) >= abs(sum(differences)) * (1 - 1e-9)))


def _fisher_p_value(evidence: Evidence, difference: Decimal) -> float:
    """Tests how many units of each side lie above the mean of both. For a 0-or-1 score, those are the passes."""
    old, new = ((one.above, one.moments.size) for one in (evidence.baseline, evidence.candidate))
    lower, higher = (old, new) if difference > 0 else (new, old)
    return min(2 * p_value_for_higher_share(lower, higher), 1)


def p_value_for_higher_share(first: tuple[int, int], second: tuple[int, int]) -> float:
    """Returns Fisher's one-sided p-value for the second share being the higher. A share is a part and its whole."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(second[0] - 1, first[1] + second[1], first[0] + second[0], second[1]))


def _nearest_finite_float(number: Decimal) -> float:
    return math.nextafter(value, 0) if math.isinf(value := float(number)) else value
