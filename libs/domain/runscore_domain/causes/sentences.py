"""Turns the runs of a slice, or of two sides, into an explanation in plain sentences."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runscore_contracts.causes import Explanation, Finding, SideOfFinding
from runscore_contracts.figures import format_digits, format_percent, format_together
from runscore_contracts.queries.reports import ExplainQuery
from runscore_contracts.queries.syntax import parse_score_ranges, read_pair
from runscore_domain.causes import conditions
from runscore_domain.causes.conditions import RunCondition, RunSample

if TYPE_CHECKING:
    from runscore_domain.causes.evidence import Mask, Outcomes
    from runscore_domain.causes.search import FoundSlice

FiltersFor = Callable[[int, Sequence[RunCondition]], dict[str, Any]]
"""Gives the filters that list the runs of one side, by its index, that meet some conditions."""

_PHRASES = {
    "tool": "that call {}",
    "without_tool": "that do not call {}",
    "model": "that use the model {}",
    "failure": "with the failure \u201c{}\u201d",
    "agent_id": "of the agent {}",
    "environment": "in the environment {}",
    "release": "of the release {}",
    "user_id": "of the user {}",
    "evaluator_version": "scored by the evaluator version {}",
}
_REVERSED = {"got_worse": "got_better", "more_common": "less_common"}
_FEWEST_TO_AVERAGE = 5
_RUNAWAY_TIMES = 10
_LENGTHS = {"run/tool_calls": "with {} or more tool calls", "run/duration_secs": "that take {} s or more"}


def build_explanation(
    query: ExplainQuery,
    sides: Sequence[RunSample],
    lower_is_better: bool | None,
    labels: Mapping[str, str],
    filters_for: FiltersFor,
) -> Explanation:
    """The last side is the candidate. `labels` name the failure groups."""
    means = [math.fsum(side.values) / len(side.values) if side.values else None for side in sides]
    result = Explanation(
        measure=query.measure,
        findings=[],
        tried=0,
        sessions=sum(len(side.values) for side in sides),
        avg=means[-1],
        baseline_avg=means[0] if len(sides) > 1 else None,
        lower_is_better=bool(lower_is_better),
        direction_assumed=lower_is_better is None,
        since=sides[-1].since,
    )
    if means[0] is None and means[-1] is not None:
        remark = f"No run of the baseline has {query.measure}, so there is no change to explain."
        result.remarks.append(remark)
    if lower_is_better and None not in means:
        result.remarks += _runaway_remarks(sides[-1].values, query.measure)
    if None in means:
        return result
    result.findings = _search_for_findings(query, sides, result, labels, filters_for, is_reversed=False)
    if result.has_improved:
        # What made the candidate better is what makes the baseline worse than the candidate.
        result.improvements = _search_for_findings(
            query, sides[::-1], result, labels, filters_for, is_reversed=True
        )
    return result


def _search_for_findings(
    query: ExplainQuery,
    sides: Sequence[RunSample],
    result: Explanation,
    labels: Mapping[str, str],
    filters_for: FiltersFor,
    *,
    is_reversed: bool,
) -> list[Finding]:
    """Returns what is worse in the last side, and notes in the result how many conditions it tried."""
    import numpy

    from runscore_domain.causes.evidence import Outcomes
    from runscore_domain.causes.search import FindingSearch

    if not (members := _runs_by_condition(query, sides)):
        return []
    values = numpy.concatenate([side.values for side in sides])
    units: dict[object, int] = {}
    tasks = enumerate(task for side in sides for task in side.tasks)
    numbers = numpy.array([units.setdefault(task or place, len(units)) for place, task in tasks])
    is_candidate = numpy.arange(len(values)) >= len(values) - len(sides[-1].values)
    is_counted = numpy.concatenate(
        [~numpy.isin(numpy.arange(len(side.values)), side.repeats) for side in sides]
    )
    tried, findings = list(members), []
    outcomes = Outcomes(-values if result.lower_is_better else values, numbers)
    search = FindingSearch(
        outcomes, list(members.values()), is_candidate if len(sides) > 1 else None, is_counted
    )
    for found in search.find_slices(lambda first, second: tried[first].goes_with(tried[second])):
        met = [tried[place] for place in found.conditions]
        first, *others = (_condition_in_words(one, labels) for one in met)
        phrases = (one.removeprefix("that " * first.startswith("that ")) for one in others)
        title = " and ".join([f"Runs {first}", *phrases])
        filters = filters_for(0 if is_reversed else -1, met)
        findings.append(_build_finding(found, title, filters, outcomes, is_candidate, result, is_reversed))
    result.tried = search.tried
    return findings


def _formatted_figures(measure: str, *figures: float) -> list[str]:
    rounded = (float(f"{figure:.3g}") for figure in figures)
    return format_together(measure, *rounded, is_unit=all(0 <= one <= 1 for one in figures))


def _runaway_remarks(values: Sequence[float], measure: str) -> list[str]:
    """A handful of runs is too few to test, and may still be most of the bill."""
    in_order = sorted(values)
    usual, total = in_order[int(0.9 * (len(values) - 1))], math.fsum(values)
    kept = bisect_right(in_order, _RUNAWAY_TIMES * usual)
    rest = math.fsum(in_order[:kept])
    if in_order[0] < 0 or usual <= 0 or rest >= total / 2:
        return []
    mean, _ = _formatted_figures(measure, rest / kept, total / len(values))
    runaways = len(values) - kept
    few = f"The {runaways:,} highest runs hold" if runaways > 1 else "The highest run holds"
    return [f"{few} {format_percent(1 - rest / total)} of all {measure}; the others average {mean}."]


def _runs_by_condition(query: ExplainQuery, sides: Sequence[RunSample]) -> dict[RunCondition, Any]:
    """The runs of each condition that is tried, by their places among those of all the sides."""
    import numpy

    from runscore_domain.causes.search import FEWEST

    total, start = sum(len(side.values) for side in sides), 0
    parts: defaultdict[RunCondition, list[Any]] = defaultdict(list)
    for side in sides:
        for condition, places in side.members.items():
            parts[condition].append(start + numpy.sort(numpy.array(places, int)))
        start += len(side.values)
    for condition, places in list(parts.items()):
        # Leaving a tool out is news only where most runs call it.
        if condition.parameter == "tool" and any(
            2 * len(side.members.get(condition, ())) > len(side.values) for side in sides
        ):
            others = numpy.setdiff1d(numpy.arange(total), numpy.concatenate(places), assume_unique=True)
            parts[RunCondition("without_tool", condition.value)].append(others)
    for place, name in enumerate(conditions.LENGTHS):
        if name != query.measure:
            lengths = [length for side in sides for length in side.lengths[place]]
            for condition, places in conditions.long_run_conditions(name, lengths).items():
                parts[condition].append(numpy.array(places, int))
    found: dict[bytes, tuple[RunCondition, Any]] = {}
    tried = (one for one in parts if conditions.may_be_tried(one, query))
    for condition in sorted(tried, key=lambda one: one.place):
        runs = numpy.concatenate(parts[condition])
        if FEWEST <= len(runs) <= total - FEWEST:
            found.setdefault(runs.tobytes(), (condition, runs))
    return dict(found.values())


def _condition_in_words(condition: RunCondition, labels: Mapping[str, str]) -> str:
    parameter, value = condition
    if parameter == "score_filters":
        ((name, low, _),) = parse_score_ranges([value])
        return _LENGTHS[name].format(format_digits(low))
    if parameter in ("tag", "category"):
        return ("tagged {}: {}" if parameter == "tag" else "where {} is {}").format(*read_pair(value))
    return _PHRASES[parameter].format(labels.get(value, value) if parameter == "failure" else value)


def _build_finding(
    found: "FoundSlice",
    title: str,
    filters: dict[str, Any],
    outcomes: "Outcomes",
    is_candidate: "Mask",
    result: Explanation,
    is_reversed: bool,
) -> Finding:
    sign = -1 if result.lower_is_better else 1

    def mean(runs: "Mask") -> float | None:
        return float(sign * outcomes.values[runs].mean()) + 0 if runs.any() else None

    def side(runs: "Mask") -> SideOfFinding:
        inside = found.runs & runs
        return SideOfFinding(sessions=inside.sum(), share=inside.sum() / (runs.sum() or 1), avg=mean(inside))

    old, new = side(~is_candidate), side(is_candidate)
    against = found.runs & ~is_candidate if found.kind == "got_worse" else ~found.runs & is_candidate
    against = against if against.sum() >= _FEWEST_TO_AVERAGE else ~found.runs
    avg, other = _formatted_figures(result.measure, new.avg or 0, mean(against) or 0)
    in_time_order = slice(None, None, -1 if is_reversed else 1)
    rest_means = (mean(~found.runs & one) or 0 for one in (~is_candidate, is_candidate))
    rests = _formatted_figures(result.measure, *rest_means)
    rests_went, shares_went, means_went = (
        " to ".join(pair[in_time_order])
        for pair in (rests, [format_percent(old.share), format_percent(new.share)], [other, avg])
    )
    against_the_rest = f"{avg} on {result.measure}, against {other} for the rest"
    sentence = {
        "worse": f"average {against_the_rest}",
        "got_worse": f"went from {means_went} on {result.measure}, and the rest from {rests_went}",
        "more_common": f"went from {shares_went} of all runs, and average{'d' * is_reversed} {against_the_rest}",
    }[found.kind]
    turn = -1 if is_reversed and found.kind == "got_worse" else 1
    low, high = sorted(turn * sign * end for end in outcomes.gap_interval(found.runs & is_candidate, against))
    baseline, candidate = (old, new)[in_time_order]
    return Finding(
        kind=_REVERSED[found.kind] if is_reversed else found.kind,
        title=title,
        sentence=f"{title} {sentence} ({new.sessions:,} runs{' in the baseline' if is_reversed else ''}).",
        filters=filters,
        sessions=new.sessions,
        avg=new.avg,
        rest_avg=mean(~found.runs & is_candidate if found.kind == "got_worse" else against),
        interval=(low, high),
        p_value=found.p_value,
        **({} if found.kind == "worse" else {"baseline": baseline, "candidate": candidate}),
    )
