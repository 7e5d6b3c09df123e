from fastapi import APIRouter

from runscore_query.failures import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["causes"], route_class=SmallBodyRoute)
serve(router.get("/failures"), service.list_failure_groups, field="figures")
serve(router.patch("/failures/{group_id}"), service.change_failure)
