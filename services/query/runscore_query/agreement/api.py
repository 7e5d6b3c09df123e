from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.labels import Agreement
from runscore_contracts.queries.labels import AgreementQuery
from runscore_query.agreement import service
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["labels"], route_class=SmallBodyRoute)


@router.get("/agreement")
async def get_agreement(
    query: Annotated[AgreementQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.measure_agreement),
) -> Agreement:
    """How well a score agrees with labels, and the rate that people would have given."""
    return (await service.measure_agreement(backends, scope, query)).figures


serve(
    router.put("/agreement"),
    service.save_check,
    "Save which label and thresholds a score is held against, on dashboards and by default.",
)
