from fastapi import APIRouter

from runscore_contracts.evaluators import (
    EvaluatorChange,
    EvaluatorDetail,
    EvaluatorList,
    NewEvaluator,
    Trial,
    TrialRequest,
)
from runscore_contracts.sessions import Deleted
from runscore_contracts.status import Status
from runscore_query.evaluators import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.paths import EvaluatorName
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["evaluators"], route_class=SmallBodyRoute)


@router.get("/status")
async def get_status(backends: UsesBackends, scope: Scope = scope_for(service.load_status)) -> Status:
    """The broker, the backlog, background work that is failing, and the evaluators.

    The environment's evaluator is asked now if this service knows it, and is otherwise as last checked.
    """
    return await service.load_status(backends, scope)


@router.get("/evaluators")
async def list_evaluators_with_health(
    backends: UsesBackends, scope: Scope = scope_for(service.list_evaluators)
) -> EvaluatorList:
    """List the evaluators, each with its verdict and its jobs."""
    return EvaluatorList(evaluators=await service.list_evaluators(backends, scope))


@router.post("/evaluators", status_code=201)
async def create_evaluator(
    body: NewEvaluator, backends: UsesBackends, scope: Scope = scope_for(service.create_evaluator)
) -> EvaluatorDetail:
    """Add an evaluator. It scores the sessions that end from now on, and earlier ones need a backfill."""
    return await service.create_evaluator(backends, scope, body)


@router.post("/evaluators/try")
async def try_evaluator(
    body: TrialRequest, backends: UsesBackends, scope: Scope = scope_for(service.try_evaluator)
) -> Trial:
    """Send a few sessions to an evaluator, saved or not, and store nothing."""
    return await service.try_evaluator(backends, scope, body)


@router.get("/evaluators/{name}")
async def get_evaluator(
    name: EvaluatorName, backends: UsesBackends, scope: Scope = scope_for(service.get_evaluator)
) -> EvaluatorDetail:
    """Get an evaluator, with its coverage, its latency and a judge's spend."""
    return await service.get_evaluator(backends, scope, name)


@router.patch("/evaluators/{name}")
async def change_evaluator(
    name: EvaluatorName,
    body: EvaluatorChange,
    backends: UsesBackends,
    scope: Scope = scope_for(service.change_evaluator),
) -> EvaluatorDetail:
    return await service.change_evaluator(backends, scope, name, body)


@router.delete("/evaluators/{name}", dependencies=NO_INPUT)
async def delete_evaluator(
    name: EvaluatorName, backends: UsesBackends, scope: Scope = scope_for(service.delete_evaluator)
) -> Deleted:
    """Delete an evaluator and its jobs. Its results stay."""
    await service.delete_evaluator(backends, scope, name)
    return Deleted(deleted=1)
