from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.comparisons import Comparison
from runscore_contracts.queries.reports import CompareQuery
from runscore_query.analysis import service
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router, unprefixed = (APIRouter(tags=["evaluations"]) for _ in range(2))
serve(
    unprefixed.get("/evaluations/aggregate"),
    service.aggregate_evaluations,
    "Exact statistics and a timeline over every matching evaluation.",
)


@router.get("/evaluations/compare")
async def compare_evaluations(
    query: Annotated[CompareQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.compare_evaluations),
) -> Comparison:
    """For each score, the candidate's mean less the baseline's, with a 95% interval and a verdict."""
    return (await service.compare_evaluations(backends, scope, query)).figures
