from fastapi import APIRouter

from runscore_contracts.alerts import AlertList
from runscore_contracts.dashboards import Dashboard, DashboardList, DashboardRequest
from runscore_query.dashboards import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.paths import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["dashboards"], route_class=SmallBodyRoute)


@router.get("/dashboards")
async def list_dashboards(
    backends: UsesBackends, scope: Scope = scope_for(service.list_all)
) -> DashboardList:
    """Every dashboard, oldest first."""
    return DashboardList(dashboards=await service.list_all(backends, scope))


@router.post("/dashboards", status_code=201)
async def create_dashboard(
    request: DashboardRequest, backends: UsesBackends, scope: Scope = scope_for(service.create)
) -> Dashboard:
    return await service.create(backends, scope, request)


@router.get("/dashboards/{dashboard_id}")
async def get_dashboard(
    dashboard_id: str, backends: UsesBackends, scope: Scope = scope_for(service.get)
) -> Dashboard:
    return await service.get(backends, scope, row_id(dashboard_id, "dashboard"))


@router.put("/dashboards/{dashboard_id}")
async def replace_dashboard(
    dashboard_id: str,
    request: DashboardRequest,
    backends: UsesBackends,
    scope: Scope = scope_for(service.replace),
) -> Dashboard:
    return await service.replace(backends, scope, row_id(dashboard_id, "dashboard"), request)


@router.delete("/dashboards/{dashboard_id}", dependencies=NO_INPUT)
async def delete_dashboard(
    dashboard_id: str, backends: UsesBackends, scope: Scope = scope_for(service.remove)
) -> Dashboard:
    """Returns the dashboard as it was."""
    return await service.remove(backends, scope, row_id(dashboard_id, "dashboard"))


@router.get("/alerts")
async def list_alerts(backends: UsesBackends, scope: Scope = scope_for(service.alerts)) -> AlertList:
    """The alerts that are on now."""
    return AlertList(alerts=await service.alerts(backends, scope))
