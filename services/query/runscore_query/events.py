"""Routes for events."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from runscore_contracts.api import EventPage, EventRow
from runscore_contracts.filters import EventQuery
from runscore_contracts.states import Permission
from runscore_runtime.auth import needs
from runscore_runtime.backends import UsesBackends
from runscore_store.reads import events

router = APIRouter(tags=["events"], dependencies=needs(Permission.EVENTS_READ))


@router.get("/events", response_model=EventPage)
async def list_events(query: Annotated[EventQuery, Query()], backends: UsesBackends) -> Response:
    """Events with their payloads, exactly as they were sent."""
    rows, cursor = await events.page(backends.database, query)
    listed = [
        {
            **EventRow.model_validate(row, from_attributes=True).model_dump(),
            "payload": msgspec.Raw(row.payload),
        }
        for row in rows
    ]
    return Response(
        msgspec.json.encode({"events": listed, "next_cursor": cursor}), media_type="application/json"
    )
