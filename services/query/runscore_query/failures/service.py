from runscore_contracts.causes import FailurePage, FailureState
from runscore_contracts.queries.reports import FailureQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.reports import failures as reads


@needs(Permission.EVALUATIONS_READ)
async def page(backends: Backends, scope: Scope, query: FailureQuery) -> FailurePage:
    return await reads.page(backends.database, scope, query)


@needs(Permission.DASHBOARDS_WRITE)
async def set_state(backends: Backends, scope: Scope, group_id: str, state: FailureState) -> None:
    await failure_groups.set_state(backends.database, scope, group_id, state)
