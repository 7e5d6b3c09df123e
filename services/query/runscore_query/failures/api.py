from fastapi import APIRouter

from runscore_contracts.causes import StateChange
from runscore_query.failures import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.paths import PathText
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["causes"], route_class=SmallBodyRoute)
serve(router.get("/failures"), service.list_failure_groups, field="figures")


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
