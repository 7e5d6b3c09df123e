from runscore_contracts.causes import Explanation, Spend
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import BreakdownQuery, ExplainQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_sides, resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.reports.breakdown import BreakdownReport, load_breakdown
from runscore_store.reports.commonest import load_usual_scores
from runscore_store.reports.explain import load_explanation
from runscore_store.reports.spend import load_spend


@needs(Permission.EVALUATIONS_READ)
async def break_down(backends: Backends, scope: Scope, query: BreakdownQuery) -> BreakdownReport:
    """The matching sessions by a dimension, most sessions first. One with several values counts in each."""
    return await load_breakdown(backends.database, await resolve_slice(backends, scope, query), query)


@needs(Permission.EVALUATIONS_READ)
async def explain_measure(backends: Backends, scope: Scope, query: ExplainQuery) -> Explanation:
    """What goes with a worse measure, or with its change between two sides. These are associations."""
    sides = await resolve_sides(backends, scope, query.by, query.sides())
    return await load_explanation(backends.database, sides, query)


@needs(Permission.EVALUATIONS_READ)
async def sum_spend(backends: Backends, scope: Scope, query: SessionFilter) -> Spend:
    """What the matching sessions cost and how long they took, scored or not."""
    slice = await resolve_slice(backends, scope, query)
    async with backends.database.snapshot(scope) as session:
        return await load_spend(session, slice)


@needs(Permission.EVALUATIONS_READ)
async def list_usual_scores(backends: Backends, scope: Scope, query: SessionFilter) -> list[str]:
    slice = await resolve_slice(backends, scope, query)
    async with backends.database.snapshot(scope) as session:
        return await load_usual_scores(session, slice)
