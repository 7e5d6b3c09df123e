from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.analysis import Aggregate
from runscore_contracts.comparisons import Comparison
from runscore_contracts.queries.reports import AggregateQuery, CompareQuery
from runscore_query.analysis import service
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router, unprefixed = (APIRouter(tags=["evaluations"]) for _ in range(2))


@unprefixed.get("/evaluations/aggregate")
async def aggregate_evaluations(
    query: Annotated[AggregateQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.aggregate),
) -> Aggregate:
    """Exact statistics and a timeline over every matching evaluation."""
    return await service.aggregate(backends, scope, query)


@router.get("/evaluations/compare")
async def compare_evaluations(
    query: Annotated[CompareQuery, Query()], backends: UsesBackends, scope: Scope = scope_for(service.compare)
) -> Comparison:
    """For each score, the candidate's mean less the baseline's, with a 95% interval and a verdict."""
    return (await service.compare(backends, scope, query)).figures
