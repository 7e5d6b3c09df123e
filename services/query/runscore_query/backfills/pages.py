"""Starting and cancelling a backfill of the grid's slice."""

from fastapi import Response

from runscore_domain.filters import BackfillRequest
from runscore_query.backfills import service
from runscore_query.web.paths import row_id
from runscore_query.web.shell import SignedIn, page_router, redirect

router = page_router()


@router.get("/backfill")
async def confirm_backfill(viewer: SignedIn) -> Response:
    filters = viewer.filters("/backfill")
    total = await viewer.call(service.count, filters.query(BackfillRequest))
    return viewer.render("backfill.html", filters=filters, total=total)


@router.post("/backfill")
async def begin_backfill(viewer: SignedIn) -> Response:
    await viewer.call(service.start, viewer.filters("/backfill").query(BackfillRequest, dry_run=False))
    return redirect("/queue")


@router.post("/backfill/{backfill_id}/cancel")
async def stop_backfill(backfill_id: str, viewer: SignedIn) -> Response:
    await viewer.call(service.cancel, row_id(backfill_id, "backfill"))
    return redirect("/queue")
