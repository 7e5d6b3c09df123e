from fastapi import APIRouter

from runscore_query.causes import service
from runscore_query.web.routes import serve

router = APIRouter(tags=["causes"])
serve(router.get("/breakdown"), service.break_down, field="figures")
serve(router.get("/explain"), service.explain_measure)
serve(router.get("/spend"), service.sum_spend)
