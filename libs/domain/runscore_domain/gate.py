"""Decides whether a candidate may be released. A candidate passes only on evidence."""

from collections.abc import Collection, Iterator, Mapping

from runscore_contracts.causes import Spend
from runscore_contracts.comparisons import Gaps, Gate, NotCompared, PerSide, ScoreComparison, Side
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.figures import count_with_noun, format_together
from runscore_contracts.limits import describe_keys_left_out
from runscore_contracts.measures import evaluator_of_measure, needs_no_evaluator
from runscore_contracts.queries.reports import CompareQuery
from runscore_domain.statistics import ALPHA, p_value_for_higher_share

COST = "run/cost_usd"

_MOST_MISSING = 0.1
_FILTERS_ON_BEHAVIOUR = frozenset({"outcome", "failure", "tool", "with_tool", "model"})
_MOST_REASONS = 20
_LONGEST_NAME = 100


def decide_gate(
    scores: list[ScoreComparison],
    not_compared: NotCompared,
    overall: Gaps,
    evaluators: Mapping[str, Gaps],
    asked: CompareQuery,
    keys_left_out: int,
    unpriced: list[str],
    runs: PerSide,
    filters_by_evaluator: Mapping[str, Collection[str]],
) -> Gate:
    """`runs` counts each side's runs, whether or not an evaluator covers them."""
    # A mistyped release, or one whose every evaluation failed, must not pass for a good one.
    if absent := [
        _describe_side_without_runs(side, asked) for side, count in runs if not count and not scores
    ]:
        return Gate(outcome="empty", reasons=absent)
    for side in ("baseline", "candidate"):
        if not (scores or f"only_{side}" in not_compared.values()):
            failed, unscored = getattr(overall.failed, side), getattr(overall.unscored, side)
            cause = f" ({failed:,} failed, {unscored:,} unscored)" if failed or unscored else ""
            cause += " that is a number" if "not_a_number" in not_compared.values() and not cause else ""
            if not getattr(overall.expected, side):
                its_runs = count_with_noun(getattr(runs, side), "run")
                cause = f" (no evaluator covers its {its_runs}; backfill history, or post its results)"
            return Gate(outcome="empty", reasons=[f"the {side} has no score{cause}, so nothing was compared"])
    # The whole is checked too, because it may miss too many runs though no single evaluator does.
    gaps = {f" by {name}": own for name, own in evaluators.items()} if len(evaluators) > 1 else {}
    gaps[""] = overall
    if reasons := list(_clearly_worse_reasons(scores, gaps)):
        return Gate(outcome="worse", reasons=_truncate_reasons(reasons))
    judged = [one for one in scores if not (unpriced and one.key == COST)]
    reasons = [
        *([f"{describe_keys_left_out(keys_left_out)}; name those to compare"] if keys_left_out else []),
        *unpriced,
        *_too_little_data_reasons(judged, not_compared, gaps),
        *_thinned_score_reasons(scores, evaluators),
        *_filtered_out_reasons(evaluators, filters_by_evaluator, runs),
        *_unpaired_task_reasons(scores, overall, asked),
        *_runs_without_task_reasons(scores),
    ]
    known = {*not_compared, *(score.key for score in scores)}
    reasons += [
        f"{field} names {key}, which neither side has"
        for field in ("lower_is_better", "featured_keys")
        for key in getattr(asked, field)
        if key not in known
    ]
    return Gate(outcome="cannot_tell" if reasons else "pass", reasons=_truncate_reasons(reasons))


def _describe_side_without_runs(side: str, asked: CompareQuery) -> str:
    value = getattr(asked, side)[:_LONGEST_NAME]
    word = DIMENSIONS[asked.by].word if asked.by in DIMENSIONS else asked.by
    wanted = f"lies in {value}" if asked.by == "time" else f'has the {word} "{value}"'
    return f"the {side} has no score, because no run in view {wanted}; check it and the filters"


def _truncate_reasons(reasons: list[str]) -> list[str]:
    more = len(reasons) - _MOST_REASONS
    return [*reasons[:_MOST_REASONS], f"and {more:,} more"] if more > 0 else reasons


def _clearly_worse_reasons(scores: list[ScoreComparison], gaps: Mapping[str, Gaps]) -> Iterator[str]:
    for score in scores:
        if score.verdict == "worse":
            details = [_format_means(score.key, score.baseline, score.candidate)]
            if score.tasks:
                worse, better = len(score.worse_tasks), len(score.better_tasks)
                details.append(f"{worse:,} tasks worse and {better:,} better")
            if score.direction_assumed:
                details.append("assuming that higher is better")
            yield f"clearly worse: {score.key} ({', '.join(details)})"
    for whose, own in gaps.items():
        old, new = (_count_missing_requests(own, side) for side in ("baseline", "candidate"))
        if new[0] and p_value_for_higher_share(old, new) < ALPHA / 2 / len(gaps):
            counts = f"{_describe_missing_runs(own)}, against {own.missing.baseline:,} of {own.expected.baseline:,}"
            yield f"clearly more runs without a score{whose}: {counts}"


def _count_missing_requests(gaps: Gaps, side: str) -> tuple[int, int]:
    """Returns the runs without a score and all the runs, where only the first run of a burst counts."""
    missing = getattr(gaps.missing, side) - getattr(gaps.missing_repeats, side)
    return missing, getattr(gaps.expected, side) - getattr(gaps.repeats, side)


def _too_little_data_reasons(
    scores: list[ScoreComparison], not_compared: NotCompared, gaps: Mapping[str, Gaps]
) -> Iterator[str]:
    for score in scores:
        if score.verdict == "too_few":
            old, new = (
                count_with_noun(side.count, "run")
                + (f" of {count_with_noun(side.tasks, 'task')}" if side.tasks else "")
                for side in (score.baseline, score.candidate)
            )
            repeats = ", and a repeated request counts once" if any(dict(gaps[""].repeats).values()) else ""
            yield f"too few to tell: {score.key} ({old} against {new}{repeats})"
    for key, reason in not_compared.items():
        if reason == "only_baseline":
            yield f"the candidate lacks the baseline's score {key}"
    for whose, own in gaps.items():
        if own.missing.candidate > _MOST_MISSING * own.expected.candidate:
            yield f"over a tenth of the candidate has no score{whose}: {_describe_missing_runs(own)}"


def _thinned_score_reasons(scores: list[ScoreComparison], evaluators: Mapping[str, Gaps]) -> Iterator[str]:
    """An evaluator may give null where a run has no answer. The runs that remain then say too little."""
    for score in scores:
        own = evaluators.get(evaluator_of_measure(score.key, ())) or evaluators.get(DEFAULT_EVALUATOR)
        if not own or needs_no_evaluator(score.key):
            continue
        old = score.scored.baseline, own.sessions.baseline - own.failed.baseline
        new = score.scored.candidate, own.sessions.candidate - own.failed.candidate
        is_thinner = old[0] * new[1] - new[0] * old[1] > _MOST_MISSING * old[1] * new[1]
        if is_thinner and p_value_for_higher_share(new, old) < ALPHA / 2 / len(scores):
            counts = f"{new[0]:,} of {new[1]:,} results have it, against {old[0]:,} of {old[1]:,}"
            yield f"much of the candidate lacks the score {score.key}: {counts}"


def _filtered_out_reasons(
    evaluators: Mapping[str, Gaps], filters_by_evaluator: Mapping[str, Collection[str]], runs: PerSide
) -> Iterator[str]:
    """A run that went wrong may fall outside a filter on what runs do. Those that remain then look as good as ever."""
    for name, own in evaluators.items():
        if not (filters := sorted(_FILTERS_ON_BEHAVIOUR.intersection(filters_by_evaluator.get(name, ())))):
            continue
        old, new = (own.expected.baseline, runs.baseline), (own.expected.candidate, runs.candidate)
        is_thinner = new[0] * old[1] < (1 - _MOST_MISSING) * old[0] * new[1]
        if is_thinner and p_value_for_higher_share(new, old) < ALPHA / 2:
            counts = f"{new[0]:,} of {new[1]:,} runs, against {old[0]:,} of {old[1]:,}"
            yield f"the filter of {name} on {' and '.join(filters)} covers less of the candidate: {counts}"


def _unpaired_task_reasons(
    scores: list[ScoreComparison], overall: Gaps, asked: CompareQuery
) -> Iterator[str]:
    """Pairing leaves out the tasks that only one side has."""
    is_baseline_thin = overall.missing.baseline > _MOST_MISSING * overall.expected.baseline
    for score in scores:
        old, new = score.unpaired_tasks.baseline, score.unpaired_tasks.candidate
        if score.paired and is_baseline_thin and new > _MOST_MISSING * (new + (score.tasks or 0)):
            yield f"the baseline lacks the score {score.key} on {new:,} of the candidate's tasks"
        lacks = f"the candidate lacks the score {score.key} on {old:,} of the baseline's"
        if asked.all_tasks and old:
            yield f"{lacks} tasks"
        elif (
            score.paired
            and not asked.some_tasks
            and old > _MOST_MISSING * (total := old + (score.tasks or 0))
        ):
            yield f"{lacks} {total:,} tasks; if that is meant, pass --some-tasks"


def _runs_without_task_reasons(scores: list[ScoreComparison]) -> Iterator[str]:
    for score in scores:
        if (lone := score.runs_without_task) is None:
            continue
        if lone.is_worse:
            means = _format_means(score.key, lone.baseline, lone.candidate)
            yield f"the runs with no task, which pairing leaves out, are clearly worse: {score.key} ({means})"
        elif lone.candidate.count > _MOST_MISSING * score.scored.candidate:
            counts = f"{lone.candidate.count:,} of {score.scored.candidate:,}"
            yield f"over a tenth of the candidate has no task, and is left out of {score.key}: {counts}"


def withdraw_cost_verdict_if_unpriced(
    scores: list[ScoreComparison], baseline: Spend, candidate: Spend
) -> list[str]:
    """Removes the cost's verdict where a model with no price could pass for a saving or a rise, and returns why."""
    if _are_priced_alike(baseline, candidate):
        return []
    for score in scores:
        if score.key == COST and (score.verdict != "worse" or baseline.unpriced_sessions):
            score.verdict, score.p_value = "too_few", None
    return [f"{COST} is not known, for some model calls have no price; give their models one"]


def _are_priced_alike(baseline: Spend, candidate: Spend) -> bool:
    shares = [(side.unpriced_sessions, side.sessions) for side in (baseline, candidate)]
    if not any(unpriced for unpriced, _ in shares):
        return True
    are_few = all(unpriced <= _MOST_MISSING * sessions for unpriced, sessions in shares)
    p_value = min(p_value_for_higher_share(*shares), p_value_for_higher_share(*shares[::-1]))
    return are_few and p_value >= ALPHA / 2


def _format_means(measure: str, baseline: Side, candidate: Side) -> str:
    return " to ".join(format_together(measure, baseline.avg or 0, candidate.avg or 0))


def _describe_missing_runs(gaps: Gaps) -> str:
    return f"{gaps.failed.candidate:,} failed and {gaps.unscored.candidate:,} unscored of {gaps.expected.candidate:,}"
