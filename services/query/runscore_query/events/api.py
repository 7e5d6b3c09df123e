"""Routes for events."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response

from runscore_contracts import api
from runscore_contracts.states import Permission
from runscore_domain.filters import EventFilter, EventQuery, FeedQuery
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_store.events import reads as events
from runscore_store.facets import names as facets
from runscore_store.facets.names import Facet
from runscore_store.tables import EventRow

router, unprefixed = (
    APIRouter(tags=["events"], dependencies=needs(Permission.EVENTS_READ)) for _ in range(2)
)

_FACETS = (
    Facet.ENVIRONMENT,
    Facet.AGENT_ID,
    Facet.EVENT_TYPE,
    Facet.MODEL,
    Facet.TOOL_NAME,
    Facet.HOOK_NAME,
    Facet.ERROR_TYPE,
    Facet.TRIGGER_EVENT,
    Facet.RELEASE,
)


def _page(model: type[api.EventRow], rows: Sequence[EventRow], cursor: int | None) -> Response:
    """Payloads are spliced in as the text that was stored, which no serialiser would reproduce."""

    def field(row: EventRow, name: str) -> Any:
        return msgspec.Raw(row.payload) if name == "payload" else getattr(row, name)

    listed = [{name: field(row, name) for name in model.model_fields} for row in rows]
    return Response(
        msgspec.json.encode({"events": listed, "next_cursor": cursor}), media_type="application/json"
    )


@unprefixed.get("/events", response_model=api.EventPage)
async def list_events(query: Annotated[EventQuery, Query()], backends: UsesBackends) -> Response:
    """Events with their payloads, exactly as they were sent."""
    return _page(api.Event, *await events.page(backends.database, query))


@router.get("/events/summary", response_model=api.EventSummaryPage)
async def list_event_summaries(query: Annotated[EventQuery, Query()], backends: UsesBackends) -> Response:
    """Events with one line in place of the payload."""
    return _page(api.EventSummary, *await events.page(backends.database, query))


@router.get("/events/feed", response_model=api.Feed)
async def follow_events(query: Annotated[FeedQuery, Query()], backends: UsesBackends) -> Response:
    """The events stored since `cursor`, each exactly once, whatever their timestamps."""
    return _page(api.FeedEvent, *await events.feed(backends.database, query))


@router.get("/events/error_summary")
async def summarise_errors(
    query: Annotated[EventFilter, Query()], backends: UsesBackends
) -> api.ErrorSummary:
    """Counts of the matching events that are errors."""
    return await events.error_summary(backends.database, query)


def _serve_facet(facet: Facet) -> None:
    @router.get(f"/events/{facet}s", name=f"list_{facet}s", description=f"Each `{facet}` in use, sorted.")
    async def list_values(backends: UsesBackends) -> list[str]:
        return await facets.values(backends.database, facet)


for _facet in _FACETS:
    _serve_facet(_facet)
