from fastapi import APIRouter

from runscore_contracts.status import Status
from runscore_query.evaluators import service
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["evaluations"])


@router.get("/status")
async def get_status(backends: UsesBackends, scope: Scope = scope_for(service.status)) -> Status:
    """The broker, the backlog, background work that is failing, and the evaluator.

    The evaluator is asked now if this service knows it, and is otherwise as last checked.
    """
    return await service.status(backends, scope)
