from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.causes import Breakdown
from runscore_contracts.queries.reports import BreakdownQuery
from runscore_query.causes import service
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["causes"])


@router.get("/breakdown")
async def break_down(
    query: Annotated[BreakdownQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.break_down),
) -> Breakdown:
    """The matching sessions by a dimension, most sessions first. One with several values counts in each."""
    return (await service.break_down(backends, scope, query)).figures


serve(
    router.get("/explain"),
    service.explain_measure,
    "What goes with a worse measure, or with its change between two sides. These are associations.",
)
serve(
    router.get("/spend"),
    service.sum_spend,
    "What the matching sessions cost and how long they took, scored or not.",
)
