from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from runscore_contracts.evaluations import (
    Evaluation,
    EvaluationReceipt,
    NewEvaluation,
    NewEvaluations,
    StoredEvaluation,
)
from runscore_contracts.limits import MAX_REPLY_BYTES
from runscore_domain.errors import BadBodyError
from runscore_domain.storable_json import parse_storable_object
from runscore_query.evaluations import service
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends
from runscore_runtime.http.errors import describe_invalid


class _ResultsRoute(SmallBodyRoute):
    limit = MAX_REPLY_BYTES


_ONE_OR_MANY = {"anyOf": [NewEvaluation.model_json_schema(), NewEvaluations.model_json_schema()]}

router, unprefixed = (APIRouter(tags=["evaluations"], route_class=_ResultsRoute) for _ in range(2))
serve(unprefixed.get("/evaluations"), service.list_evaluations)
serve(unprefixed.get("/evaluations/environments"), service.list_evaluated_environments)
serve(unprefixed.get("/evaluation-jobs"), service.list_jobs)
serve(router.get("/evaluations/score_keys"), service.list_score_keys)


@router.get("/evaluations/metric_keys", dependencies=[scope_for(service.list_score_keys)])
async def list_metric_keys() -> list[str]:
    """Always empty. AgentEye's CLI asks for metrics apart from scores, and here every number is a score."""
    return []


@router.post(
    "/evaluations",
    status_code=201,
    responses={200: {"model": EvaluationReceipt, "description": "The receipt for a list."}},
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": _ONE_OR_MANY}}}},
)
async def add_evaluations(
    request: Request,
    response: Response,
    backends: UsesBackends,
    scope: Scope = scope_for(service.add_evaluation),
) -> Evaluation | StoredEvaluation | EvaluationReceipt:
    """Store a result that was made elsewhere, or many as `{"evaluations": [...]}`. A bad one costs only itself."""
    try:
        body = parse_storable_object((await request.body()).decode(errors="replace"))
    except ValueError as error:
        raise BadBodyError(f"the body {error}") from None
    if "evaluations" not in body:
        return await service.add_evaluation(backends, scope, body)
    try:
        many = NewEvaluations.model_validate(body)
    except ValidationError as error:
        raise describe_invalid(error.errors()[0], "body") from None
    response.status_code = 200
    return await service.add_evaluations(backends, scope, many)
