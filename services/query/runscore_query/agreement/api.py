from fastapi import APIRouter

from runscore_query.agreement import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["labels"], route_class=SmallBodyRoute)
serve(router.get("/agreement", name="get_agreement"), service.measure_agreement, field="figures")
serve(router.put("/agreement"), service.save_check)
