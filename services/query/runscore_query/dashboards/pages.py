"""The dashboard pages."""

from typing import Any

from fastapi import Response
from pydantic import ValidationError

from runscore_contracts.states import Permission
from runscore_domain.dashboards import Dashboard, DashboardRequest, Definition, Panel
from runscore_query.dashboards import form as dashboard_form
from runscore_query.dashboards.report import Report
from runscore_query.web.choices import choices
from runscore_query.web.row_ids import row_id
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import WINDOWS
from runscore_runtime.http.errors import describe_invalid
from runscore_store.alerts import writes as alerts
from runscore_store.analysis import panels
from runscore_store.dashboards import writes as dashboards
from runscore_store.facets.names import Facet

router = page_router()

_TO_VIEW = Permission.DASHBOARDS_READ, Permission.EVALUATIONS_READ
_TO_EDIT = *_TO_VIEW, Permission.DASHBOARDS_WRITE


async def _saved(viewer: Viewer, dashboard_id: str) -> Dashboard:
    return await dashboards.get(viewer.backends.database, row_id(dashboard_id, "dashboard"))


@router.get("/dashboards")
async def dashboards_page(viewer: SignedIn) -> Response:
    viewer.must(*_TO_VIEW)
    database = viewer.backends.database
    reports = [
        await Report.load(database, board, with_previous=False)
        for board in await dashboards.list_all(database)
    ]
    return viewer.render("dashboards.html", reports=reports, alerts=await alerts.current(database))


@router.get("/dashboards/new")
async def new_dashboard_page(viewer: SignedIn) -> Response:
    viewer.must(*_TO_EDIT)
    return await _form(viewer, None, {"name": "", "description": None, "definition": {}})


@router.get("/dashboards/{dashboard_id}/edit")
async def edit_dashboard_page(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must(*_TO_EDIT)
    board = await _saved(viewer, dashboard_id)
    return await _form(viewer, board, board.model_dump(mode="json"))


@router.post("/dashboards/new")
async def save_new_dashboard(viewer: SignedIn) -> Response:
    viewer.must(*_TO_EDIT)
    return await _save(viewer, None)


@router.post("/dashboards/{dashboard_id}/edit")
async def save_dashboard(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must(*_TO_EDIT)
    return await _save(viewer, await _saved(viewer, dashboard_id))


@router.post("/dashboards/{dashboard_id}/delete")
async def remove_dashboard(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must(Permission.DASHBOARDS_DELETE)
    await dashboards.remove(viewer.backends.database, row_id(dashboard_id, "dashboard"))
    return redirect("/dashboards")


async def _save(viewer: Viewer, board: Dashboard | None) -> Response:
    draft = dashboard_form.read(await viewer.form(), board.definition if board else Definition())
    try:
        request = DashboardRequest.model_validate(draft)
    except ValidationError as error:
        return await _form(viewer, board, draft, str(describe_invalid(error.errors()[0], "body")))
    database = viewer.backends.database
    saved = await (
        dashboards.replace(database, board.id, request) if board else dashboards.create(database, request)
    )
    return redirect(f"/dashboards/{saved.id}")


async def _form(
    viewer: Viewer, board: Dashboard | None, draft: dict[str, Any], problem: str | None = None
) -> Response:
    offered = await choices(
        viewer.backends.database, Facet.ENVIRONMENT, Facet.SESSION_AGENT, Facet.RELEASE, Facet.SCORE_KEY
    )
    defaults = {
        "window": "7d",
        "panels": list(Panel),
        "latest_per_session": True,
        "featured_keys": [],
        "scores": {},
    }
    definition = draft["definition"]
    return viewer.render(
        "dashboard_form.html",
        422 if problem else 200,
        board=board,
        draft=draft,
        values=defaults | definition.get("filters", {}) | definition.get("display", {}),
        offered=offered,
        windows=WINDOWS | {"all": "All time"},
        problem=problem,
    )


@router.get("/dashboards/{dashboard_id}")
async def dashboard_page(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must(*_TO_VIEW)
    database = viewer.backends.database
    report = await Report.load(database, await _saved(viewer, dashboard_id), with_previous=True)
    wanted = set(report.board.definition.display.panels) if report.now.total else set()
    figures: dict[str, Any] = {}
    # Tool names are part of the events, which not every viewer may read.
    if Panel.TOOLS in wanted and viewer.can(Permission.EVENTS_READ):
        figures["tools"] = await panels.tool_use(database, report.query)
    if Panel.ACTIVITY in wanted:
        counts = await panels.event_counts(database, report.query, report.now.timeline.bucket_unit)
        figures["activity"] = [
            counts.get(one.ts, 0) / report.hours_in(one) for one in report.now.timeline.buckets
        ]
    return viewer.render(
        "dashboard.html", report=report, wanted=wanted, figures=figures, alerts=await alerts.current(database)
    )
