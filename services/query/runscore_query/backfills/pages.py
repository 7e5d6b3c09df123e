"""Starting and cancelling a backfill of the grid's slice."""

from fastapi import Response

from runscore_contracts.states import Permission
from runscore_domain.filters import BackfillRequest
from runscore_query.backfills import api as routes
from runscore_query.web.shell import SignedIn, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()


@router.get("/backfill")
async def confirm_backfill(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_TRIGGER)
    filters = UrlFilters.read("/backfill", viewer.request.query_params)
    counted = await routes.create_backfill(
        filters.query(BackfillRequest, dry_run=True), viewer.backends, Response()
    )
    return viewer.render("backfill.html", filters=filters, total=counted.total)


@router.post("/backfill")
async def begin_backfill(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_TRIGGER)
    query = UrlFilters.read("/backfill", viewer.request.query_params).query(BackfillRequest)
    await routes.create_backfill(query, viewer.backends, Response())
    return redirect("/queue")


@router.post("/backfill/{backfill_id}/cancel")
async def stop_backfill(backfill_id: str, viewer: SignedIn) -> Response:
    viewer.must(Permission.EVALUATIONS_TRIGGER)
    await routes.cancel_backfill(backfill_id, viewer.backends)
    return redirect("/queue")
