from typing import NamedTuple

from runscore_contracts.analysis import Aggregate
from runscore_contracts.comparisons import Comparison, ScoreComparison
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import AggregateQuery, BreakdownQuery, CompareQuery
from runscore_contracts.states import Permission
from runscore_query.web.offers import MOST_LISTED
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_results, resolve_sides, resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import releases
from runscore_store.reports.aggregate import load_aggregate
from runscore_store.reports.breakdown import load_breakdown
from runscore_store.reports.comparing.compare import load_comparison
from runscore_store.reports.comparing.trials import ShownTrial, load_furthest_trials
from runscore_store.slicing.slice import Slice


class ComparisonReport(NamedTuple):
    query: CompareQuery
    figures: Comparison
    sides: dict[str, Slice]
    common: Slice
    """The filters that the two sides share."""

    def why_url(self, score: ScoreComparison) -> str:
        sides = {name: getattr(self.query, name) for name in ("by", "baseline", "candidate")}
        is_lower = [score.key] if score.key in self.query.lower_is_better else None
        return self.common.for_measure(score.key).url(
            "/why", **sides, measure=score.key, lower_is_better=is_lower
        )


@needs(Permission.EVALUATIONS_READ)
async def aggregate_evaluations(backends: Backends, scope: Scope, query: AggregateQuery) -> Aggregate:
    """Exact statistics and a timeline over every matching evaluation."""
    slice = await resolve_results(backends, scope, query)
    return (await load_aggregate(backends.database, slice, query)).figures


@needs(Permission.EVALUATIONS_READ)
async def compare_evaluations(backends: Backends, scope: Scope, query: CompareQuery) -> ComparisonReport:
    """For each score, the candidate's mean less the baseline's, with a 95% interval and a verdict."""
    sides = await _resolve_sides(backends, scope, query)
    common = await resolve_slice(backends, scope, query.filter_of())
    return ComparisonReport(query, await load_comparison(backends.database, sides, query), sides, common)


@needs(Permission.EVALUATIONS_READ)
async def find_furthest_trials(
    backends: Backends, scope: Scope, query: CompareQuery, measure: str, task: str, agent: str
) -> dict[str, ShownTrial]:
    """With no agent, the task is that of each side's own agent."""
    of_task = {"task_id": [task]} | ({"agent_id": [agent]} if agent else {})
    sides = await _resolve_sides(backends, scope, query)
    sides = {name: side.with_filters(**of_task) for name, side in sides.items()}
    return await load_furthest_trials(backends.database, sides, measure)


@needs(Permission.EVALUATIONS_READ)
async def list_side_options(
    backends: Backends, scope: Scope, by: str, within: SessionFilter
) -> dict[str, str]:
    """Returns a grouping's values in a slice, each with what to call it. The newest, or else the commonest, is last."""
    database, slice = backends.database, await resolve_slice(backends, scope, within)
    if by == "release":
        starts = await releases.load_release_starts(database, slice.including_unscored(), MOST_LISTED + 1)
        return {name: name for name in starts}
    if by == "evaluator_version":
        versions = await releases.load_versions(database, slice, MOST_LISTED + 1)
        return {name: f"{name} ({', '.join(evaluators)})" for name, evaluators in versions.items()}
    query = BreakdownQuery(by=by, measures=["run/errors"], limit=MOST_LISTED + 1)
    groups = (await load_breakdown(database, slice.including_unscored(), query)).figures.groups
    return {group.value: group.label or group.value for group in reversed(groups) if group.value}


async def _resolve_sides(backends: Backends, scope: Scope, query: CompareQuery) -> dict[str, Slice]:
    names = "baseline", "candidate"
    sides = await resolve_sides(backends, scope, query.by, list(map(query.filter_of, names)))
    return dict(zip(names, sides, strict=True))
