"""The live event stream, and one event's payload."""

import asyncio
from typing import Annotated, Any

import msgspec
from fastapi import Path, Query, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.queries.base import RowNumber
from runscore_contracts.queries.events import EventQuery, FeedQuery
from runscore_contracts.states import Permission
from runscore_domain.errors import BadQueryError
from runscore_query.evaluations import service as evaluations
from runscore_query.events import service
from runscore_query.web import navigation
from runscore_query.web.hits import SearchHit, first_hit_in_payload
from runscore_query.web.searching import Searched
from runscore_query.web.shell import SignedIn, page_router, redirect
from runscore_query.web.url_filters import UrlFilters

router = page_router()

_ROWS = 100
_PICKED = ("environment", "agent_id", "event_type")
_MOST_CHOICES = 300


@router.get("/")
async def stream_page(viewer: SignedIn, so_far: Searched) -> Response:
    if not viewer.can(Permission.EVENTS_READ):
        elsewhere = navigation.permitted_entries(viewer.can)
        return redirect(elsewhere[0].path if elsewhere else "/organisations")
    # The cursor is taken first. An event that arrives meanwhile is sent twice, which the page detects, and not missed.
    live_from = await viewer.call(service.load_current_feed_cursor)
    filters = viewer.tidy_url_filters("/")
    query = filters.parse_as(EventQuery, limit=_ROWS, cursor=filters.cursor)
    rows, older, further = await viewer.call(service.search_events_so_far, query, so_far)
    offered = {kind: await viewer.call(service.list_facet_values, kind, _MOST_CHOICES) for kind in _PICKED}
    shown = await _row_context_with_search_hits(filters, rows)
    return viewer.render(
        "stream.html", **shown, older=older, further=further, live_from=live_from, offered=offered
    )


async def _row_context_with_search_hits(filters: UrlFilters, rows: service.Events) -> dict[str, Any]:
    terms = [value for name, value in filters.pairs if name == "search"]

    def hit_by_event_id() -> dict[int, SearchHit | None]:
        return {row.id: first_hit_in_payload(row.id, row.payload, terms) for row in rows}

    hits = await asyncio.to_thread(hit_by_event_id) if terms else {}
    return {"filters": filters, "rows": rows, "hits": hits}


@router.get("/arrivals")
async def new_events_fragment(viewer: SignedIn, up_to: RowNumber | None = None) -> Response:
    """With `up_to`, this is the page of the events that the live view has passed over."""
    filters = viewer.url_filters("/")
    unbounded = filters.on_page("/", ["up_to"])
    query = unbounded.parse_as(FeedQuery, limit=_ROWS, cursor=filters.cursor)
    found = await viewer.call(service.load_newest_events_since, query, up_to)
    shown = await _row_context_with_search_hits(unbounded, found.rows)
    template = "stream_rows.html" if up_to is None else "missed.html"
    response = viewer.render(template, **shown, live_from=query.cursor, passed_over=found.passed_over)
    response.headers["X-Next"] = filters.url("/arrivals", cursor=found.cursor)
    return response


@router.get("/choices")
async def picker_choices_json(
    viewer: SignedIn, of: str, holding: Annotated[str, Query(max_length=200)] = ""
) -> Response:
    """Lists a picker's choices. `of` is a dimension, or `events.` and a field of events."""
    if (kind := of.removeprefix("events.")) != of and kind in _PICKED:
        names = await viewer.call(service.list_facet_values, kind, _MOST_CHOICES)
        return JSONResponse({name: name for name in names})
    if of not in DIMENSIONS:
        raise BadQueryError("of: there is no such dimension")
    return JSONResponse(await viewer.call(evaluations.find_filter_choices, of, holding))


@router.get("/payloads/{event_id}")
async def raw_payload_text(event_id: Annotated[RowNumber, Path()], viewer: SignedIn) -> Response:
    return PlainTextResponse(msgspec.json.format(await viewer.call(service.load_event_payload, event_id)))
