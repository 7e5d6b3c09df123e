from runscore_contracts.analysis import Aggregate
from runscore_contracts.comparisons import Comparison
from runscore_contracts.queries.reports import AggregateQuery, CompareQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.reports import aggregate as aggregating
from runscore_store.reports.comparing import compare as comparing


@needs(Permission.EVALUATIONS_READ)
async def aggregate(backends: Backends, scope: Scope, query: AggregateQuery) -> Aggregate:
    return await aggregating.aggregate(backends.database, scope, query)


@needs(Permission.EVALUATIONS_READ)
async def compare(backends: Backends, scope: Scope, query: CompareQuery) -> Comparison:
    return await comparing.compare(backends.database, scope, query, await backends.evaluators(scope))
