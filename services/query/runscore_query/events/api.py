from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response

from runscore_contracts import events as wire
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.queries.events import EventQuery, FeedQuery
from runscore_domain import facets
from runscore_query.events import service
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router, unprefixed = (APIRouter(tags=["events"]) for _ in range(2))


def _event_page_response(model: type[wire.EventHead], rows: service.Events, cursor: int | None) -> Response:
    """Payloads are spliced in as the text that was stored, which no serialiser would reproduce."""

    def field_value(row: Any, name: str) -> Any:
        return msgspec.Raw(row.payload) if name == "payload" else getattr(row, name)

    listed = [{name: field_value(row, name) for name in model.model_fields} for row in rows]
    return Response(
        msgspec.json.encode({"events": listed, "next_cursor": cursor}), media_type="application/json"
    )


@unprefixed.get("/events", response_model=wire.EventPage)
async def list_events(
    query: Annotated[EventQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.load_event_page),
) -> Response:
    """Events with their payloads, exactly as they were sent."""
    return _event_page_response(wire.Event, *await service.load_event_page(backends, scope, query))


@router.get("/events/summary", response_model=wire.EventSummaryPage)
async def list_event_summaries(
    query: Annotated[EventQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.load_event_page),
) -> Response:
    """Events with one line in place of the payload."""
    return _event_page_response(wire.EventSummary, *await service.load_event_page(backends, scope, query))


@router.get("/events/feed", response_model=wire.Feed)
async def follow_events(
    query: Annotated[FeedQuery, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.load_event_feed),
) -> Response:
    """The events stored since `cursor`, each exactly once, whatever their timestamps."""
    return _event_page_response(wire.FeedEvent, *await service.load_event_feed(backends, scope, query))


serve(router.get("/events/error_summary"), service.summarise_errors)


def _add_facet_route(kind: str) -> None:
    @router.get(f"/events/{kind}s", name=f"list_{kind}s", description=f"Each `{kind}` in use, sorted.")
    async def list_values(
        backends: UsesBackends, scope: Scope = scope_for(service.list_facet_values)
    ) -> list[str]:
        return await service.list_facet_values(backends, scope, kind)


for _kind in dict.fromkeys([*facets.EVENT_FACETS, *DIMENSIONS]):
    _add_facet_route(_kind)
