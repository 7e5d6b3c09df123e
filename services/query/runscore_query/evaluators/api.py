from fastapi import APIRouter

from runscore_contracts.evaluators import (
    EvaluatorList,
)
from runscore_query.evaluators import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.routes import serve
from runscore_query.web.small_bodies import SmallBodyRoute

router = APIRouter(tags=["evaluators"], route_class=SmallBodyRoute)
serve(
    router.get("/status"),
    service.load_status,
    "The broker, the backlog, background work that is failing, and the evaluators. The environment's evaluator is"
    " asked now if this service knows it, and is otherwise as last checked.",
)
serve(
    router.get("/evaluators"),
    service.list_evaluators,
    "List the evaluators, each with its verdict and its jobs.",
    into=EvaluatorList,
)
serve(
    router.post("/evaluators", status_code=201),
    service.create_evaluator,
    "Add an evaluator. It scores the sessions that end from now on, and earlier ones need a backfill.",
)
serve(
    router.post("/evaluators/try"),
    service.try_evaluator,
    "Send a few sessions to an evaluator, saved or not, and store nothing.",
)
serve(
    router.get("/evaluators/{name}"),
    service.get_evaluator,
    "Get an evaluator, with its coverage, its latency and a judge's spend.",
)
serve(router.patch("/evaluators/{name}"), service.change_evaluator)
serve(
    router.delete("/evaluators/{name}", dependencies=NO_INPUT),
    service.delete_evaluator,
    "Delete an evaluator and its jobs. Its results stay.",
)
