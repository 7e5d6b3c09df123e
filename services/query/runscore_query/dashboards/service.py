from datetime import datetime, timedelta
from uuid import UUID

from runscore_contracts.alerts import Alert
from runscore_contracts.states import Permission
from runscore_domain import buckets
from runscore_domain.dashboards import Dashboard, DashboardRequest
from runscore_query.dashboards.report import Report
from runscore_query.evaluations.service import grader
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.alerts import reads as alert_reads
from runscore_store.analysis import panels
from runscore_store.analysis.aggregate import aggregate, aggregate_with_cells
from runscore_store.dashboards import saved
from runscore_store.scope import Scope


@needs(Permission.DASHBOARDS_READ)
async def list_all(backends: Backends, scope: Scope) -> list[Dashboard]:
    return await saved.list_all(backends.database, scope)


@needs(Permission.DASHBOARDS_READ)
async def get(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await saved.get(backends.database, scope, dashboard_id)


@needs(Permission.DASHBOARDS_WRITE)
async def create(backends: Backends, scope: Scope, request: DashboardRequest) -> Dashboard:
    return await saved.create(backends.database, scope, request)


@needs(Permission.DASHBOARDS_WRITE)
async def replace(
    backends: Backends, scope: Scope, dashboard_id: UUID, request: DashboardRequest
) -> Dashboard:
    return await saved.replace(backends.database, scope, dashboard_id, request)


@needs(Permission.DASHBOARDS_DELETE)
async def remove(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await saved.remove(backends.database, scope, dashboard_id)


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def alerts(backends: Backends, scope: Scope) -> list[Alert]:
    return await alert_reads.current(backends.database, scope)


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def report(
    backends: Backends, scope: Scope, board: Dashboard, now: datetime, *, with_previous: bool
) -> Report:
    query, before = board.definition.query(now), None
    if with_previous and query.ts_from:
        unit, _ = buckets.plan("auto", (query.ts_from, now))
        earlier = {
            "ts_from": query.ts_from - (now - query.ts_from),
            "ts_to": query.ts_from - timedelta.resolution,
        }
        before = await aggregate(
            backends.database, scope, query.model_copy(update={**earlier, "bucket": unit})
        )
    window, cells = await aggregate_with_cells(backends.database, scope, query)
    return Report(
        board, query, window, cells, before, await grader(backends, scope, board.definition.display)
    )


@needs(Permission.EVALUATIONS_READ, Permission.EVENTS_READ)
async def tool_use(backends: Backends, scope: Scope, of: Report) -> list[panels.ToolUse]:
    return await panels.tool_use(backends.database, scope, of.query)


@needs(Permission.EVALUATIONS_READ)
async def events_an_hour(backends: Backends, scope: Scope, of: Report) -> list[float]:
    """For each bucket of the report's timeline."""
    timeline = of.now.timeline
    counts = await panels.event_counts(backends.database, scope, of.query, timeline.bucket_unit)
    return [counts.get(bucket.ts, 0) / of.hours_in(bucket) for bucket in timeline.buckets]
