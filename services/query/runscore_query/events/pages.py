"""The live event stream, and one event's payload."""

from typing import Annotated

import msgspec
from fastapi import Path, Response
from fastapi.responses import PlainTextResponse

from runscore_contracts.states import Permission
from runscore_domain.filters import EventQuery, FeedQuery, RowNumber
from runscore_query.events import service
from runscore_query.web.shell import SignedIn, page_router, redirect

router = page_router()

_ROWS = 100
_MOST_CHOICES = 300
_ELSEWHERE = {Permission.EVALUATIONS_READ: "/sessions", Permission.KEYS_READ: "/keys"}


@router.get("/")
async def stream_page(viewer: SignedIn) -> Response:
    if not viewer.can(Permission.EVENTS_READ):
        for permission, path in _ELSEWHERE.items():
            if viewer.can(permission):
                return redirect(path)
    # Taken first: an event that arrives meanwhile is then sent twice, which the page can tell, and never missed.
    live_from = await viewer.call(service.cursor_for_now)
    filters = viewer.filters("/")
    if filters.is_untidy:
        return redirect(filters.url())
    rows, older = await viewer.call(
        service.page, filters.query(EventQuery, limit=_ROWS, cursor=filters.cursor)
    )
    offered = {
        kind: await viewer.call(service.names_in_use, kind, _MOST_CHOICES)
        for kind in ("environment", "agent_id", "event_type")
    }
    return viewer.render(
        "stream.html", filters=filters, rows=rows, older=older, live_from=live_from, offered=offered
    )


@router.get("/arrivals")
async def arrivals(viewer: SignedIn) -> Response:
    filters = viewer.filters("/")
    query = filters.query(FeedQuery, limit=_ROWS, cursor=filters.cursor)
    rows, cursor = await viewer.call(service.newest_since, query)
    response = viewer.render("stream_rows.html", rows=rows)
    response.headers["X-Next"] = filters.url("/arrivals", cursor=cursor)
    return response


@router.get("/payloads/{event_id}")
async def raw_payload(event_id: Annotated[RowNumber, Path()], viewer: SignedIn) -> Response:
    return PlainTextResponse(msgspec.json.format(await viewer.call(service.payload, event_id)))
