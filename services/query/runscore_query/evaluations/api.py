from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.evaluations import EvaluationPage, JobPage
from runscore_contracts.queries.lists import EvaluationQuery, JobQuery
from runscore_query.evaluations import service
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router, unprefixed = (APIRouter(tags=["evaluations"]) for _ in range(2))


@unprefixed.get("/evaluations")
async def list_evaluations(
    query: Annotated[EvaluationQuery, Query()], backends: UsesBackends, scope: Scope = scope_for(service.page)
) -> EvaluationPage:
    """Evaluations, most recently completed first."""
    return await service.page(backends, scope, query)


@unprefixed.get("/evaluations/environments")
async def list_evaluated_environments(
    backends: UsesBackends, scope: Scope = scope_for(service.environments)
) -> list[str]:
    """The environments that have an evaluation."""
    return await service.environments(backends, scope)


@unprefixed.get("/evaluation-jobs")
async def list_jobs(
    query: Annotated[JobQuery, Query()], backends: UsesBackends, scope: Scope = scope_for(service.jobs)
) -> JobPage:
    """The evaluations in flight, oldest first."""
    return await service.jobs(backends, scope, query)


@router.get("/evaluations/score_keys")
async def list_score_keys(backends: UsesBackends, scope: Scope = scope_for(service.score_keys)) -> list[str]:
    """The keys that have had a numeric score."""
    return await service.score_keys(backends, scope)


@router.get("/evaluations/metric_keys", dependencies=[scope_for(service.score_keys)])
async def list_metric_keys() -> list[str]:
    """Always empty. AgentEye's CLI asks for metrics apart from scores, and here every number is a score."""
    return []
