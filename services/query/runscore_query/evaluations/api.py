from fastapi import APIRouter

from runscore_query.evaluations import service
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import scope_for

router, unprefixed = (APIRouter(tags=["evaluations"]) for _ in range(2))
serve(unprefixed.get("/evaluations"), service.list_evaluations)
serve(unprefixed.get("/evaluations/environments"), service.list_evaluated_environments)
serve(unprefixed.get("/evaluation-jobs"), service.list_jobs)
serve(router.get("/evaluations/score_keys"), service.list_score_keys)


@router.get("/evaluations/metric_keys", dependencies=[scope_for(service.list_score_keys)])
async def list_metric_keys() -> list[str]:
    """Always empty. AgentEye's CLI asks for metrics apart from scores, and here every number is a score."""
    return []
