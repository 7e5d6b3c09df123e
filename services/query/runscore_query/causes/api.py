from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.causes import Breakdown, Explanation, Spend
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import BreakdownQuery, ExplainQuery
from runscore_query.causes import service
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["causes"])


@router.get("/breakdown")
async def break_down(
    query: Annotated[BreakdownQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.breakdown),
) -> Breakdown:
    """The matching sessions by a dimension, most sessions first. One with several values counts in each."""
    return (await service.breakdown(backends, scope, query)).figures


@router.get("/explain")
async def explain_measure(
    query: Annotated[ExplainQuery, Query()], backends: UsesBackends, scope: Scope = scope_for(service.explain)
) -> Explanation:
    """What goes with a worse measure, or with its change between two sides. These are associations."""
    return await service.explain(backends, scope, query)


@router.get("/spend")
async def sum_spend(
    query: Annotated[SessionFilter, Query()], backends: UsesBackends, scope: Scope = scope_for(service.spend)
) -> Spend:
    """What the matching sessions cost and how long they took, scored or not."""
    return await service.spend(backends, scope, query)
