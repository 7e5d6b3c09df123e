"""Starting, resuming and cancelling a backfill of the grid's slice."""

from contextlib import suppress
from uuid import UUID, uuid4

from fastapi import Response

from runscore_contracts.queries.changes import BackfillRequest
from runscore_domain.errors import ConflictError
from runscore_query.backfills import service
from runscore_query.web.paths import parse_row_id
from runscore_query.web.shell import SignedIn, Viewer, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_IN_A_SAMPLE = "open,queued,evaluating,paused,evaluated,stale"
_LISTED_AT = "/evaluators#backfills"


def _backfill_filters(viewer: Viewer) -> UrlFilters:
    return viewer.url_filters("/backfill").with_pairs([], without=("once", "offered"))


@router.get("/backfill")
async def confirm_backfill(viewer: SignedIn, once: UUID | None = None, offered: bool = False) -> Response:
    """The backfill's id is in the URL, so that Back leads to the one that was started and not to a new one."""
    filters = _backfill_filters(viewer)
    request = filters.parse_as(BackfillRequest)
    viewer.must_be_able_to(service.start_backfill)
    if once is None:
        return redirect(filters.url(once=uuid4()))
    started = await viewer.call(service.find_backfill, once)
    count = None if started else await viewer.call(service.count_and_estimate, request)
    named = [] if request.evaluation_state else request.evaluator
    states = None if filters.last_value_of("evaluation_state") else _IN_A_SAMPLE
    return viewer.render(
        "backfill.html",
        past_sample=await viewer.call(service.sampled_evaluator_names, named),
        within_sample=filters.url(evaluation_state=states),
        filters=filters,
        once=once,
        offered=offered,
        started=started,
        count=count,
    )


@router.post("/backfill")
async def begin_backfill(viewer: SignedIn, once: UUID | None = None) -> Response:
    request = _backfill_filters(viewer).parse_as(BackfillRequest, dry_run=False)
    await viewer.call(service.start_backfill, request, once)
    return redirect(_LISTED_AT)


@router.post("/backfill/{backfill_id}/cancel")
async def stop_backfill(backfill_id: str, viewer: SignedIn) -> Response:
    with suppress(ConflictError):
        await viewer.call(service.cancel_backfill, parse_row_id(backfill_id, "backfill"))
    return redirect(_LISTED_AT)


@router.post("/backfill/{backfill_id}/resume")
async def go_on_with_backfill(backfill_id: str, viewer: SignedIn) -> Response:
    with suppress(ConflictError):
        await viewer.call(service.resume_backfill, parse_row_id(backfill_id, "backfill"))
    return redirect(_LISTED_AT)
