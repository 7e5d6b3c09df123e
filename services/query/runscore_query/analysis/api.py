from fastapi import APIRouter

from runscore_query.analysis import service
from runscore_query.web.routes import serve

router, unprefixed = (APIRouter(tags=["evaluations"]) for _ in range(2))
serve(unprefixed.get("/evaluations/aggregate"), service.aggregate_evaluations)
serve(router.get("/evaluations/compare"), service.compare_evaluations, field="figures")
