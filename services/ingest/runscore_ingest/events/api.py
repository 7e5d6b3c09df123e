"""Serves POST /events."""

from typing import Annotated

from fastapi import APIRouter, Query, Request

from runscore_contracts.events import IngestOptions, Receipt
from runscore_domain.errors import BadInputError
from runscore_ingest.body import MemoryShare, read_request_body
from runscore_ingest.events.body_batching import parse_and_store_body
from runscore_ingest.storing import store_events
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends
from runscore_runtime.telemetry import metrics

router = APIRouter(tags=["events"])

_EXAMPLE = '{"timestamp":"2026-03-01T10:00:00Z","session_id":"s1","agent_id":"bot","type":"agent_end"}'
_BODY = {
    "description": "Events with `timestamp`, `session_id`, `agent_id` and `type`. Any Content-Type; may be gzipped.",
    "content": {"text/plain": {"schema": {"type": "string"}, "example": _EXAMPLE}},
}


@router.post("/events", openapi_extra={"requestBody": _BODY})
async def add_events(
    request: Request,
    options: Annotated[IngestOptions, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(store_events),
) -> Receipt:
    """Store events, one JSON object a line. A 200 means that they are committed; sending again is safe."""
    limit = backends.settings.max_body_bytes
    with MemoryShare(scope, limit) as share:
        held = [await read_request_body(request, limit, share)]
        receipt = await parse_and_store_body(backends, scope, held, options)
    if receipt.errors:
        metrics.events.add(receipt.skipped, {"outcome": "refused"})
        if not (receipt.accepted or receipt.skipped_sessions):
            first = receipt.errors[0]
            reason = f"no line is an event; line {first.line}: {first.reason}"
            raise BadInputError(reason, **receipt.model_dump())
    return receipt
