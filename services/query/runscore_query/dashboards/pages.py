"""The dashboard pages."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import ValidationError

from runscore_contracts.dashboards import Dashboard, DashboardRequest, Definition, Panel
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.fields import Text, Time
from runscore_contracts.queries.base import write_url
from runscore_contracts.states import Permission
from runscore_domain.errors import BadBodyError, ConflictError, ForbiddenError, NotFoundError
from runscore_query.agreement import service as agreement
from runscore_query.dashboards import form, service
from runscore_query.evaluations import service as evaluations
from runscore_query.web.paths import parse_row_id
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect

router = page_router()


async def _load_dashboard(viewer: Viewer, dashboard_id: str) -> Dashboard:
    return await viewer.call(service.get_dashboard, parse_row_id(dashboard_id, "dashboard"))


@router.get("/dashboards")
async def dashboards_page(viewer: SignedIn) -> Response:
    alerts = await viewer.call(service.list_alerts)
    reports, withheld = [], []
    for board in await viewer.call(service.list_dashboards):
        try:
            reports.append(await viewer.call(service.load_report, board, viewer.now, with_previous=False))
        except ForbiddenError as error:
            withheld.append((board, error))
    return viewer.render("dashboards.html", reports=reports, withheld=withheld, alerts=alerts)


@router.get("/dashboards/new")
async def new_dashboard_page(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_dashboard, service.load_report)
    return await _render_form(viewer, None, {"name": "", "description": None, "definition": {}})


@router.get("/dashboards/{dashboard_id}/edit")
async def edit_dashboard_page(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.replace_dashboard, service.load_report)
    board = await _load_dashboard(viewer, dashboard_id)
    draft = board.model_dump(mode="json")
    grader = await viewer.call(evaluations.load_grader, board.definition.display)
    # The thresholds of a measure that has been reversed are shown as they now hold.
    for key, own in draft["definition"].get("display", {}).get("scores", {}).items():
        if None not in (own.get("green"), own.get("amber")):
            own["green"], own["amber"] = grader.green_and_amber(key) or (None, None)
    return await _render_form(viewer, board, draft)


@router.post("/dashboards/new")
async def save_new_dashboard(viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.create_dashboard, service.load_report)
    return await _save_or_show_form(viewer, None)


@router.post("/dashboards/{dashboard_id}/edit")
async def save_dashboard(dashboard_id: str, viewer: SignedIn) -> Response:
    viewer.must_be_able_to(service.replace_dashboard, service.load_report)
    return await _save_or_show_form(viewer, await _load_dashboard(viewer, dashboard_id))


@router.post("/dashboards/{dashboard_id}/delete")
async def remove_dashboard(dashboard_id: str, viewer: SignedIn) -> Response:
    with suppress(NotFoundError):
        await viewer.call(service.delete_dashboard, parse_row_id(dashboard_id, "dashboard"))
    return redirect("/dashboards")


@router.post("/dashboards/{dashboard_id}/test-alert")
async def send_test_alert(dashboard_id: str, viewer: SignedIn) -> Response:
    board_id = parse_row_id(dashboard_id, "dashboard")
    await viewer.call(service.send_test_alert, board_id)
    return redirect(f"/dashboards/{board_id}")


async def _save_or_show_form(viewer: Viewer, board: Dashboard | None) -> Response:
    fields = await viewer.read_form()
    draft = form.draft_from_form(fields, board.definition if board else Definition())
    try:
        request, origin = DashboardRequest.model_validate(draft), form.FormOrigin.model_validate(dict(fields))
        form.refuse_unmeant_ranges(request)
        if board:
            saved = await viewer.call(service.replace_dashboard, board.id, request, origin.seen_at)
        else:
            saved = await viewer.call(service.create_dashboard, request, origin.form_id)
    except (ValidationError, BadBodyError) as error:
        problem = form.error_in_form_words(error) if isinstance(error, ValidationError) else str(error)
        return await _render_form(viewer, board, draft, problem=problem, seen_at=fields.get("seen_at"))
    except ConflictError as error:
        problem = f"Not saved: {error}. Save again to replace that version with yours."
        return await _render_form(viewer, board, draft, problem=problem)
    return redirect(f"/dashboards/{saved.id}")


async def _render_form(
    viewer: Viewer, board: Dashboard | None, draft: dict[str, Any], **shown: Any
) -> Response:
    defaults = {
        "window": "7d",
        "panels": list(Panel),
        "latest_per_session": True,
        "featured_keys": [],
        "scores": {},
    }
    definition = draft["definition"]
    saved = {name: definition.get("filters", {}).get(name) or [] for name in (*DIMENSIONS, "status")}
    chosen = {name: [value] if isinstance(value, str) else value for name, value in saved.items()}
    values = defaults | definition.get("filters", {}) | definition.get("display", {})
    offer = await viewer.call(evaluations.load_filter_offer, [("failure", one) for one in chosen["failure"]])
    return viewer.render(
        "dashboard_form.html", board=board, draft=draft, values=values, chosen=chosen, offer=offer, **shown
    )


@router.get("/dashboards/{dashboard_id}")
async def dashboard_page(dashboard_id: str, viewer: SignedIn) -> Response:
    return await _render_figures(viewer, dashboard_id, "dashboard.html")


@router.get("/dashboards/{dashboard_id}/why")
async def redirect_to_why(
    dashboard_id: str,
    viewer: SignedIn,
    measure: Annotated[Text, Query(min_length=1)],
    fell_at: Time | None = None,
) -> Response:
    board = await _load_dashboard(viewer, dashboard_id)
    query = await viewer.call(service.build_why_query, board, viewer.now, measure, fell_at)
    return redirect(write_url("/why", query.as_parameters()))


@router.get("/dashboards/{dashboard_id}/figures")
async def figures_fragment(dashboard_id: str, viewer: SignedIn) -> Response:
    return await _render_figures(viewer, dashboard_id, "dashboard_figures.html")


async def _render_figures(viewer: Viewer, dashboard_id: str, template: str) -> Response:
    alerts = await viewer.call(service.list_alerts)
    board = await _load_dashboard(viewer, dashboard_id)
    report = await viewer.call(service.load_report, board, viewer.now, with_previous=True)
    panels = set(report.board.definition.display.panels)
    wanted = panels if report.figures.total or report.figures.score_stats else set()
    reads: dict[str, Awaitable[Any]] = {}
    if Panel.SPEND in panels:
        reads["spend"] = viewer.call(service.load_dashboard_spend, report)
    # Tool names are part of the events, which not every viewer may read.
    if Panel.TOOLS in wanted and viewer.can(Permission.EVENTS_READ):
        reads["tools"] = viewer.call(service.load_tool_use, report)
    if Panel.ACTIVITY in wanted:
        reads["activity"] = viewer.call(service.load_events_an_hour, report)
    scored = [key for key in report.shown_keys if report.stats_for(key)] if Panel.SCORES in wanted else []
    if scored:
        reads["trust"] = viewer.call(
            agreement.agreement_by_score, scored, report.slice.including_unscored().filter
        )
    figures = dict(zip(reads, await asyncio.gather(*reads.values()), strict=True))
    test = await viewer.call(service.load_last_test_alert, report.board.id, viewer.now)
    return viewer.render(template, test=test, report=report, wanted=wanted, figures=figures, alerts=alerts)
