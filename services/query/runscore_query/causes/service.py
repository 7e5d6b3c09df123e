from runscore_contracts.causes import Breakdown, Explanation, Spend
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import BreakdownQuery, ExplainQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.reports import breakdown as grouping
from runscore_store.reports import explaining
from runscore_store.reports import spend as spending
from runscore_store.slicing.measured import Runs


@needs(Permission.EVALUATIONS_READ)
async def breakdown(backends: Backends, scope: Scope, query: BreakdownQuery) -> Breakdown:
    return await grouping.breakdown(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def explain(backends: Backends, scope: Scope, query: ExplainQuery) -> Explanation:
    return await explaining.explain(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def spend(backends: Backends, scope: Scope, query: SessionFilter) -> Spend:
    return await spending.of_slice(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def usual_scores(backends: Backends, scope: Scope, query: SessionFilter) -> list[str]:
    async with backends.database.snapshot(scope) as session:
        return await (await Runs.of(session, scope, query)).usual_scores()
