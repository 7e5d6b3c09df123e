from runscore_contracts.causes import FailurePage, FailureState
from runscore_contracts.queries.reports import FailureQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.reports.failures import load_failure_page
from runscore_store.slicing.slice import Slice


@needs(Permission.EVALUATIONS_READ)
async def list_failure_groups(
    backends: Backends, scope: Scope, query: FailureQuery
) -> tuple[FailurePage, Slice]:
    """Returns the page of groups, and the slice that they were counted in."""
    slice = await resolve_slice(backends, scope, query)
    return await load_failure_page(backends.database, slice, query), slice


@needs(Permission.DASHBOARDS_WRITE)
async def set_failure_state(backends: Backends, scope: Scope, group_id: str, state: FailureState) -> None:
    await failure_groups.set_failure_group_state(backends.database, scope, group_id, state)
