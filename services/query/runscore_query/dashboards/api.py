"""Routes for saved dashboards."""

from fastapi import APIRouter

from runscore_contracts.states import Permission
from runscore_domain.dashboards import Dashboard, DashboardList, DashboardRequest
from runscore_query.web.row_ids import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_store.dashboards import writes as dashboards

router = APIRouter(prefix="/dashboards", tags=["dashboards"], route_class=SmallBodyRoute)


@router.get("", dependencies=needs(Permission.DASHBOARDS_READ))
async def list_dashboards(backends: UsesBackends) -> DashboardList:
    """Every dashboard, oldest first."""
    return DashboardList(dashboards=await dashboards.list_all(backends.database))


@router.post("", dependencies=needs(Permission.DASHBOARDS_WRITE), status_code=201)
async def create_dashboard(request: DashboardRequest, backends: UsesBackends) -> Dashboard:
    return await dashboards.create(backends.database, request)


@router.get("/{dashboard_id}", dependencies=needs(Permission.DASHBOARDS_READ))
async def get_dashboard(dashboard_id: str, backends: UsesBackends) -> Dashboard:
    return await dashboards.get(backends.database, row_id(dashboard_id, "dashboard"))


@router.put("/{dashboard_id}", dependencies=needs(Permission.DASHBOARDS_WRITE))
async def replace_dashboard(
    dashboard_id: str, request: DashboardRequest, backends: UsesBackends
) -> Dashboard:
    return await dashboards.replace(backends.database, row_id(dashboard_id, "dashboard"), request)


@router.delete("/{dashboard_id}", dependencies=needs(Permission.DASHBOARDS_DELETE))
async def delete_dashboard(dashboard_id: str, backends: UsesBackends) -> Dashboard:
    """Returns the dashboard as it was."""
    return await dashboards.remove(backends.database, row_id(dashboard_id, "dashboard"))
