from fastapi import APIRouter

from runscore_contracts.evaluators import EvaluatorList
from runscore_query.evaluators import service
from runscore_query.web.input_guards import NO_INPUT, SmallBodyRoute
from runscore_query.web.routes import serve

router = APIRouter(tags=["evaluators"], route_class=SmallBodyRoute)
serve(router.get("/status"), service.load_status)
serve(
    router.get("/evaluators", name="list_configured_evaluators"), service.list_evaluators, into=EvaluatorList
)
serve(router.post("/evaluators", status_code=201), service.create_evaluator)
serve(router.post("/evaluators/try"), service.try_evaluator)
serve(router.get("/evaluators/{name}"), service.get_evaluator)
serve(router.patch("/evaluators/{name}"), service.change_evaluator)
serve(router.delete("/evaluators/{name}", dependencies=NO_INPUT), service.delete_evaluator)
