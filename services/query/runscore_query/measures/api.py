from fastapi import APIRouter

from runscore_contracts.measures import MeasureList
from runscore_query.measures import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["measures"], route_class=SmallBodyRoute)
serve(router.get("/measures"), service.list_measures, into=MeasureList)
serve(router.put("/measures/{name:path}"), service.define_measure)
serve(router.patch("/measures/{name:path}"), service.change_measure)
