from fastapi import APIRouter

from runscore_contracts.alerts import AlertList
from runscore_contracts.dashboards import DashboardList
from runscore_query.dashboards import service
from runscore_query.web.input_guards import NO_INPUT, SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["dashboards"], route_class=SmallBodyRoute)
serve(router.get("/dashboards"), service.list_dashboards, into=DashboardList)
serve(router.post("/dashboards", status_code=201), service.create_dashboard)
serve(router.get("/dashboards/{dashboard_id}"), service.get_dashboard)
serve(router.put("/dashboards/{dashboard_id}"), service.replace_dashboard)
serve(router.delete("/dashboards/{dashboard_id}", dependencies=NO_INPUT), service.delete_dashboard)
serve(router.get("/alerts"), service.list_alerts, into=AlertList)
