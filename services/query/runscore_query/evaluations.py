"""Routes for evaluations and for the jobs that lead to them."""

from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.api import Aggregate, EvaluationPage, JobPage
from runscore_contracts.filters import AggregateQuery, EvaluationQuery, JobQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth import needs
from runscore_runtime.backends import UsesBackends
from runscore_store.reads import aggregate, evaluations, jobs

router = APIRouter(tags=["evaluations"], dependencies=needs(Permission.EVALUATIONS_READ))


@router.get("/evaluations")
async def list_evaluations(
    query: Annotated[EvaluationQuery, Query()], backends: UsesBackends
) -> EvaluationPage:
    """Evaluations, most recently completed first."""
    return await evaluations.page(backends.database, query)


@router.get("/evaluations/aggregate")
async def aggregate_evaluations(
    query: Annotated[AggregateQuery, Query()], backends: UsesBackends
) -> Aggregate:
    """Exact statistics and a timeline over every matching evaluation."""
    return await aggregate.aggregate(backends.database, query)


@router.get("/evaluations/environments")
async def list_evaluated_environments(backends: UsesBackends) -> list[str]:
    """The environments that have an evaluation."""
    return await evaluations.environments(backends.database)


@router.get("/evaluation-jobs")
async def list_jobs(query: Annotated[JobQuery, Query()], backends: UsesBackends) -> JobPage:
    """The evaluations in flight, oldest first."""
    return await jobs.page(backends.database, query)
