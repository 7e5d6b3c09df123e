from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.labels import Agreement, Check
from runscore_contracts.queries.labels import AgreementQuery
from runscore_query.agreement import service
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["labels"], route_class=SmallBodyRoute)


@router.get("/agreement")
async def get_agreement(
    query: Annotated[AgreementQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.agreement),
) -> Agreement:
    """How well a score agrees with labels, and the rate that people would have given."""
    return (await service.agreement(backends, scope, query)).figures


@router.put("/agreement")
async def save_check(
    body: Check, backends: UsesBackends, scope: Scope = scope_for(service.save_check)
) -> Check:
    """Save which label and thresholds a score is held against, on dashboards and by default."""
    return await service.save_check(backends, scope, body)
