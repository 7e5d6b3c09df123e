"""Routes for evaluations and for the jobs that lead to them."""

from typing import Annotated

from fastapi import APIRouter, Query

from runscore_contracts.api import Aggregate, Comparison, EvaluationPage, JobPage
from runscore_contracts.states import Permission
from runscore_domain.filters import AggregateQuery, CompareQuery, EvaluationQuery, JobQuery
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_store.analysis import aggregate, compare
from runscore_store.evaluations import reads as evaluations
from runscore_store.facets import names as facets
from runscore_store.jobs import reads as jobs

router, unprefixed = (
    APIRouter(tags=["evaluations"], dependencies=needs(Permission.EVALUATIONS_READ)) for _ in range(2)
)


@unprefixed.get("/evaluations")
async def list_evaluations(
    query: Annotated[EvaluationQuery, Query()], backends: UsesBackends
) -> EvaluationPage:
    """Evaluations, most recently completed first."""
    return await evaluations.page(backends.database, query)


@unprefixed.get("/evaluations/aggregate")
async def aggregate_evaluations(
    query: Annotated[AggregateQuery, Query()], backends: UsesBackends
) -> Aggregate:
    """Exact statistics and a timeline over every matching evaluation."""
    return await aggregate.aggregate(backends.database, query)


@unprefixed.get("/evaluations/environments")
async def list_evaluated_environments(backends: UsesBackends) -> list[str]:
    """The environments that have an evaluation."""
    return await evaluations.environments(backends.database)


@unprefixed.get("/evaluation-jobs")
async def list_jobs(query: Annotated[JobQuery, Query()], backends: UsesBackends) -> JobPage:
    """The evaluations in flight, oldest first."""
    return await jobs.page(backends.database, query)


@router.get("/evaluations/compare")
async def compare_evaluations(query: Annotated[CompareQuery, Query()], backends: UsesBackends) -> Comparison:
    """For each score, the candidate's mean less the baseline's, with a 95% interval and a verdict."""
    return await compare.compare(backends.database, query)


@router.get("/evaluations/score_keys")
async def list_score_keys(backends: UsesBackends) -> list[str]:
    """The keys that have had a numeric score."""
    return await facets.values(backends.database, facets.Facet.SCORE_KEY)


@router.get("/evaluations/metric_keys")
async def list_metric_keys() -> list[str]:
    """Always empty. AgentEye's CLI asks for metrics apart from scores, and here every number is a score."""
    return []
