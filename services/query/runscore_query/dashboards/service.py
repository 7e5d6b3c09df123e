from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID, uuid4

from runscore_contracts.alerts import Alert
from runscore_contracts.dashboards import Dashboard, DashboardRequest
from runscore_contracts.dimensions import Source, columns_of
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.reading import Reading
from runscore_contracts.states import Permission
from runscore_domain import buckets
from runscore_domain.errors import BadBodyError
from runscore_query.dashboards.report import Report
from runscore_query.evaluations.service import grader
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records import audit, definitions
from runscore_store.records import dashboards as saved
from runscore_store.records.alerts import drills
from runscore_store.records.alerts import reads as alert_reads
from runscore_store.records.sessions import releases
from runscore_store.reports import panels
from runscore_store.reports.aggregate import aggregate, aggregate_with_cells

_MOST_RELEASES = 20


class TestAlert(NamedTuple):
    is_pending: bool
    statuses: list[int | None] | None


@needs(Permission.DASHBOARDS_READ)
async def list_all(backends: Backends, scope: Scope) -> list[Dashboard]:
    return await saved.list_all(backends.database, scope)


@needs(Permission.DASHBOARDS_READ)
async def get(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await saved.get(backends.database, scope, dashboard_id)


@needs(Permission.DASHBOARDS_WRITE)
async def create(
    backends: Backends, scope: Scope, request: DashboardRequest, form_id: UUID | None = None
) -> Dashboard:
    """A form that is sent again has the same id, and saves over what it made."""
    await _check_thresholds(backends, scope, request)
    return await saved.create(backends.database, scope, request, form_id or uuid4())


@needs(Permission.DASHBOARDS_WRITE)
async def replace(
    backends: Backends,
    scope: Scope,
    dashboard_id: UUID,
    request: DashboardRequest,
    seen_at: datetime | None = None,
) -> Dashboard:
    """`seen_at` is the `updated_at` that its editor started from."""
    await _check_thresholds(backends, scope, request)
    return await saved.replace(backends.database, scope, dashboard_id, request, seen_at)


async def _check_thresholds(backends: Backends, scope: Scope, request: DashboardRequest) -> None:
    try:
        Reading(await definitions.every(backends.database, scope), request.definition.display).check()
    except ValueError as error:
        raise BadBodyError(str(error)) from None


@needs(Permission.DASHBOARDS_DELETE)
async def remove(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    removed = await saved.remove(backends.database, scope, dashboard_id)
    await audit.note(backends.database, scope, "dashboard.deleted", removed.name)
    return removed


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def alerts(backends: Backends, scope: Scope) -> list[Alert]:
    return await alert_reads.current(backends.database, scope)


@needs(Permission.DASHBOARDS_WRITE)
async def send_test_alert(backends: Backends, scope: Scope, dashboard_id: UUID) -> None:
    await drills.ask(backends.database, scope, dashboard_id)


@needs(Permission.DASHBOARDS_READ)
async def last_test_alert(
    backends: Backends, scope: Scope, dashboard_id: UUID, now: datetime
) -> TestAlert | None:
    """It is shown for ten minutes."""
    row = await drills.last(backends.database, scope, dashboard_id)
    if row is None or now - row.asked_at > timedelta(minutes=10):
        return None
    is_pending = row.statuses is None and now - row.asked_at < timedelta(
        seconds=drills.PATIENCE_SECS * (1 + row.is_taken)
    )
    return TestAlert(is_pending, row.statuses)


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
    reading = (await grader(backends, scope, board.definition.display)).over_all(window)
    among = SessionFilter(**{name: getattr(query, name) for name in columns_of(Source.SESSION)})
    first_seen = (
        await releases.first_seen(backends.database, scope, among, _MOST_RELEASES) if with_previous else {}
    )
    return Report(board, query, window, cells, before, reading, now, first_seen)


@needs(Permission.EVALUATIONS_READ, Permission.EVENTS_READ)
async def tool_use(backends: Backends, scope: Scope, of: Report) -> list[panels.ToolUse]:
    return await panels.tool_use(backends.database, scope, of.query)


@needs(Permission.EVALUATIONS_READ)
async def events_an_hour(backends: Backends, scope: Scope, of: Report) -> list[float]:
    """For each bucket of the report's timeline."""
    timeline = of.now.timeline
    counts = await panels.event_counts(backends.database, scope, of.query, timeline.bucket_unit)
    return [counts.get(bucket.ts, 0) / of.hours_in(bucket) for bucket in timeline.buckets]
