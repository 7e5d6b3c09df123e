"""The live event stream."""

from fastapi import Response

from runscore_contracts.states import Permission
from runscore_domain.filters import EventQuery, FeedQuery
from runscore_query.web.choices import choices
from runscore_query.web.shell import SignedIn, page_router, redirect
from runscore_query.web.url_filters import UrlFilters
from runscore_store.events import reads as events
from runscore_store.events.committed import settled_event_id
from runscore_store.facets.names import Facet

router = page_router()

_ROWS = 100
_ELSEWHERE = {Permission.EVALUATIONS_READ: "/sessions", Permission.KEYS_READ: "/keys"}


@router.get("/")
async def stream_page(viewer: SignedIn) -> Response:
    if not viewer.can(Permission.EVENTS_READ):
        for permission, path in _ELSEWHERE.items():
            if viewer.can(permission):
                return redirect(path)
    viewer.must(Permission.EVENTS_READ)
    filters = UrlFilters.read("/", viewer.request.query_params)
    if filters.is_untidy(viewer.request.query_params):
        return redirect(filters.url())
    database = viewer.backends.database
    # Taken first: an event that arrives meanwhile is then sent twice, which the page can tell, and never missed.
    settled = await settled_event_id(database)
    rows, older = await events.page(database, filters.query(EventQuery, limit=_ROWS, cursor=filters.cursor))
    offered = await choices(database, Facet.ENVIRONMENT, Facet.AGENT_ID, Facet.EVENT_TYPE)
    return viewer.render(
        "stream.html", filters=filters, rows=rows, older=older, settled=settled, offered=offered
    )


@router.get("/arrivals")
async def arrivals(viewer: SignedIn) -> Response:
    viewer.must(Permission.EVENTS_READ)
    filters = UrlFilters.read("/", viewer.request.query_params)
    query = filters.query(FeedQuery, limit=_ROWS, cursor=filters.cursor)
    rows, cursor = await events.newest_since(viewer.backends.database, query)
    response = viewer.render("stream_rows.html", rows=rows)
    response.headers["X-Next"] = filters.url("/arrivals", cursor=cursor)
    return response
