from fastapi import APIRouter

from runscore_contracts.measures import Measure, MeasureChange, MeasureDefinition, MeasureList
from runscore_query.measures import service
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["measures"], route_class=SmallBodyRoute)


@router.get("/measures")
async def list_measures(backends: UsesBackends, scope: Scope = scope_for(service.list_all)) -> MeasureList:
    """Every measure that has a value or a definition."""
    return MeasureList(measures=await service.list_all(backends, scope))


@router.put("/measures/{name:path}")
async def define_measure(
    name: str, definition: MeasureDefinition, backends: UsesBackends, scope: Scope = scope_for(service.define)
) -> Measure:
    """Replaces what a person has set. `{}` clears it."""
    return await service.define(backends, scope, name, definition)


@router.patch("/measures/{name:path}")
async def change_measure(
    name: str, body: MeasureChange, backends: UsesBackends, scope: Scope = scope_for(service.change)
) -> Measure:
    """Changes only the fields that are given. Null clears one."""
    return await service.change(backends, scope, name, body)
