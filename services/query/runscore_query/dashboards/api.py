from fastapi import APIRouter

from runscore_contracts.alerts import AlertList
from runscore_contracts.dashboards import DashboardList
from runscore_query.dashboards import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute

router = APIRouter(tags=["dashboards"], route_class=SmallBodyRoute)
serve(
    router.get("/dashboards"), service.list_dashboards, "Every dashboard, oldest first.", into=DashboardList
)
serve(router.post("/dashboards", status_code=201), service.create_dashboard)
serve(router.get("/dashboards/{dashboard_id}"), service.get_dashboard)
serve(router.put("/dashboards/{dashboard_id}"), service.replace_dashboard)
serve(
    router.delete("/dashboards/{dashboard_id}", dependencies=NO_INPUT),
    service.delete_dashboard,
    "Returns the dashboard as it was.",
)
serve(router.get("/alerts"), service.list_alerts, "The alerts that are on now.", into=AlertList)
