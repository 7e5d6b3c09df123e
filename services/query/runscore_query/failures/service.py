from typing import NamedTuple

from runscore_contracts.causes import FailurePage, StateChange
from runscore_contracts.queries.reports import FailureQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_slice
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.reports.failures import load_failure_page
from runscore_store.slicing.slice import Slice


class FailureReport(NamedTuple):
    figures: FailurePage
    slice: Slice


@needs(Permission.EVALUATIONS_READ)
async def list_failure_groups(backends: Backends, scope: Scope, query: FailureQuery) -> FailureReport:
    """The failure groups of the matching sessions, most sessions first."""
    slice = await resolve_slice(backends, scope, query)
    return FailureReport(await load_failure_page(backends.database, slice, query), slice)


@needs(Permission.DASHBOARDS_WRITE)
async def change_failure(backends: Backends, scope: Scope, group_id: str, change: StateChange) -> StateChange:
    """A resolved group opens again when a newer run has it. A muted one stays muted."""
    await failure_groups.set_failure_group_state(backends.database, scope, group_id, change.state)
    return change
