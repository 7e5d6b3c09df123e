from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.causes import FailurePage, StateChange
from runscore_contracts.queries.reports import FailureQuery
from runscore_query.failures import service
from runscore_query.web.paths import PathText
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["causes"], route_class=SmallBodyRoute)


@router.get("/failures")
async def list_failure_groups(
    query: Annotated[FailureQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.list_failure_groups),
) -> FailurePage:
    """The failure groups of the matching sessions, most sessions first."""
    page, _ = await service.list_failure_groups(backends, scope, query)
    return page


@router.patch("/failures/{group_id}")
async def change_failure(
    group_id: PathText,
    body: StateChange,
    backends: UsesBackends,
    scope: Scope = scope_for(service.set_failure_state),
) -> StateChange:
    """A resolved group opens again when a newer run has it. A muted one stays muted."""
    await service.set_failure_state(backends, scope, group_id, body.state)
    return body
