from fastapi import APIRouter

from runscore_contracts.measures import MeasureList
from runscore_query.measures import service
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute

router = APIRouter(tags=["measures"], route_class=SmallBodyRoute)
serve(
    router.get("/measures"),
    service.list_measures,
    "Every measure that has a value or a definition.",
    into=MeasureList,
)
serve(
    router.put("/measures/{name:path}"),
    service.define_measure,
    "Replaces what a person has set. `{}` clears it.",
)
serve(
    router.patch("/measures/{name:path}"),
    service.change_measure,
    "Changes only the fields that are given. Null clears one.",
)
