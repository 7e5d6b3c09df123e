import dataclasses
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID, uuid4

from runscore_contracts.alerts import Alert
from runscore_contracts.causes import Spend
from runscore_contracts.dashboards import Dashboard, DashboardRequest
from runscore_contracts.dimensions import Source, dimension_names_from
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import ExplainQuery
from runscore_contracts.reading import MeasureRules
from runscore_contracts.states import Permission
from runscore_domain import buckets
from runscore_domain.errors import BadBodyError
from runscore_query.dashboards.report import DashboardReport
from runscore_query.forwarding import guarded
from runscore_query.web.grading import Grader
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_runtime.slices import resolve_results, resolve_slice
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records import dashboards as saved
from runscore_store.records.alerts import reads as alert_reads
from runscore_store.records.alerts import sample_alerts as drills
from runscore_store.records.sessions import releases
from runscore_store.reports import panels
from runscore_store.reports.aggregate import load_aggregate
from runscore_store.reports.explain import explain_query_for_dashboard
from runscore_store.reports.spend import load_spend
from runscore_store.slicing.measure import Measure

_MOST_RELEASES = 20

send_test_alert = guarded(drills.request_sample_alert, Permission.DASHBOARDS_WRITE)


class TestAlertStatus(NamedTuple):
    is_pending: bool
    statuses: list[int | None] | None


@needs(Permission.DASHBOARDS_READ)
async def list_dashboards(backends: Backends, scope: Scope) -> list[Dashboard]:
    """Every dashboard, oldest first."""
    return await saved.load_dashboards(backends.database, scope)


@needs(Permission.DASHBOARDS_READ)
async def get_dashboard(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    return await saved.load_dashboard(backends.database, scope, dashboard_id)


@needs(Permission.DASHBOARDS_WRITE)
async def create_dashboard(
    backends: Backends, scope: Scope, request: DashboardRequest, form_id: UUID | None = None
) -> Dashboard:
    # A form that is sent again has the same id, and saves over what it made.
    await _check_thresholds(backends, scope, request)
    return await saved.create_dashboard(backends.database, scope, request, form_id or uuid4())


@needs(Permission.DASHBOARDS_WRITE)
async def replace_dashboard(
    backends: Backends,
    scope: Scope,
    dashboard_id: UUID,
    request: DashboardRequest,
    seen_at: datetime | None = None,
) -> Dashboard:
    # `seen_at` is the `updated_at` that its editor started from.
    stored = await saved.load_dashboard(backends.database, scope, dashboard_id)
    await _check_thresholds(backends, scope, request, stored)
    return await saved.replace_dashboard(backends.database, scope, dashboard_id, request, seen_at)


async def _check_thresholds(
    backends: Backends, scope: Scope, request: DashboardRequest, stored: Dashboard | None = None
) -> None:
    """Thresholds that are stored already stay valid when their measure is reversed, since they turn round with it."""
    display, unchanged = request.definition.display, stored.definition.display.scores if stored else {}
    changed = {key: own for key, own in display.scores.items() if own != unchanged.get(key)}
    definitions = (await resolve_slice(backends, scope)).catalogue.definitions
    try:
        MeasureRules(definitions, display.model_copy(update={"scores": changed})).check_own_thresholds()
    except ValueError as error:
        raise BadBodyError(str(error)) from None


@needs(Permission.DASHBOARDS_DELETE)
async def delete_dashboard(backends: Backends, scope: Scope, dashboard_id: UUID) -> Dashboard:
    """Returns the dashboard as it was."""
    async with one_transaction(backends.database) as change:
        removed = await saved.delete_dashboard(change, scope, dashboard_id)
        await audit.add_audit_entry(change.held, scope, "dashboard.deleted", removed.name)
    return removed


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def list_alerts(backends: Backends, scope: Scope) -> list[Alert]:
    """The alerts that are on now."""
    return await alert_reads.load_active_alerts(backends.database, scope)


@needs(Permission.DASHBOARDS_READ)
async def load_last_test_alert(
    backends: Backends, scope: Scope, dashboard_id: UUID, now: datetime
) -> TestAlertStatus | None:
    """It is shown for ten minutes."""
    row = await drills.load_last_sample_alert(backends.database, scope, dashboard_id)
    if row is None or now - row.asked_at > timedelta(minutes=10):
        return None
    patience = timedelta(seconds=drills.PATIENCE_SECS * (1 + row.is_taken))
    return TestAlertStatus(row.statuses is None and now - row.asked_at < patience, row.statuses)


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def load_report(
    backends: Backends, scope: Scope, board: Dashboard, now: datetime, *, with_previous: bool
) -> DashboardReport:
    database, query, previous = backends.database, board.definition.aggregate_query(now), None
    slice = await resolve_results(backends, scope, query)
    unknown, existing = slice.unknown_evaluators, [one.name for one in slice.catalogue.evaluators]
    deleted = [name for name in slice.filter.evaluator if name not in existing]
    slice = slice.with_filters(
        evaluator=[name for name in slice.filter.evaluator if name not in unknown] or unknown
    )
    if not scope.allows(Permission.LABELS_READ):
        query.featured_keys = [
            key for key in query.featured_keys if Measure.named(slice, key).source != "label"
        ]
    if with_previous and query.ts_from:
        unit, _ = buckets.unit_and_bucket_starts("auto", (query.ts_from, now))
        earlier = slice.with_filters(
            ts_from=query.ts_from - (now - query.ts_from), ts_to=query.ts_from - timedelta.resolution
        )
        previous = await load_aggregate(database, earlier, query.model_copy(update={"bucket": unit}))
    window = await load_aggregate(database, slice, query)
    grader = Grader(slice.catalogue.definitions, board.definition.display)
    grader = grader.with_aggregate_in_view(window.figures)
    among = {name: getattr(slice.filter, name) for name in dimension_names_from(Source.SESSION)}
    wider = dataclasses.replace(slice, filter=SessionFilter(**among))
    first_seen = await releases.load_release_starts(database, wider, _MOST_RELEASES) if with_previous else {}
    return DashboardReport(board, query.featured_keys, window, previous, grader, now, first_seen, deleted)


@needs(Permission.EVALUATIONS_READ, Permission.DASHBOARDS_READ)
async def build_why_query(
    backends: Backends, scope: Scope, board: Dashboard, now: datetime, measure: str, fell_at: datetime | None
) -> ExplainQuery:
    slice = await resolve_results(backends, scope, board.definition.aggregate_query(now))
    is_lower = MeasureRules(slice.catalogue.definitions, board.definition.display).lower_is_better(measure)
    return explain_query_for_dashboard(slice, measure, fell_at, lower_is_better=is_lower)


@needs(Permission.EVALUATIONS_READ)
async def load_dashboard_spend(backends: Backends, scope: Scope, report: DashboardReport) -> Spend:
    async with backends.database.snapshot(scope) as session:
        return await load_spend(session, report.slice.including_unscored())


@needs(Permission.EVALUATIONS_READ, Permission.EVENTS_READ)
async def load_tool_use(backends: Backends, scope: Scope, report: DashboardReport) -> list[panels.ToolUse]:
    return await panels.load_tool_use(backends.database, report.slice)


@needs(Permission.EVALUATIONS_READ)
async def load_events_an_hour(backends: Backends, scope: Scope, report: DashboardReport) -> list[float]:
    """Returns a rate for each bucket of the report's timeline."""
    counts = await panels.count_events_by_bucket(backends.database, report.slice, report.bucket_width)
    return [counts.get(bucket.ts, 0) / report.hours_in(bucket) for bucket in report.figures.timeline.buckets]
