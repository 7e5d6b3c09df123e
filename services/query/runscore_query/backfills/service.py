from uuid import UUID

from runscore_contracts.backfills import Backfill
from runscore_contracts.states import Permission
from runscore_domain.errors import NoEvaluatorError
from runscore_domain.filters import BackfillRequest
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.backfills import reads, writes
from runscore_store.scope import Scope
from runscore_store.sessions import reads as sessions


@needs(Permission.EVALUATIONS_TRIGGER)
async def count(backends: Backends, scope: Scope, request: BackfillRequest) -> int:
    evaluator_set = await backends.evaluator_is_set(scope)
    return await sessions.count(backends.database, scope, request, None, evaluator_set=evaluator_set)


@needs(Permission.EVALUATIONS_TRIGGER)
async def start(backends: Backends, scope: Scope, request: BackfillRequest) -> Backfill:
    if not await backends.evaluator_is_set(scope):
        raise NoEvaluatorError
    return await writes.create(backends.database, scope, request)


@needs(Permission.EVALUATIONS_TRIGGER)
async def cancel(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill:
    return await writes.cancel(backends.database, scope, backfill_id)


@needs(Permission.EVALUATIONS_READ)
async def latest(backends: Backends, scope: Scope) -> list[Backfill]:
    return await reads.latest(backends.database, scope)


@needs(Permission.EVALUATIONS_READ)
async def get(backends: Backends, scope: Scope, backfill_id: UUID) -> Backfill:
    return await reads.get(backends.database, scope, backfill_id)
