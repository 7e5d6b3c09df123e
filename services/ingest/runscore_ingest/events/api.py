"""Serves POST /events."""

from fastapi import APIRouter, Request

from runscore_contracts.events import Receipt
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
    request: Request, backends: UsesBackends, scope: Scope = scope_for(store_events)
) -> Receipt:
    """Store events, one JSON object a line. A 200 means that they are committed; sending again is safe."""
    limit = backends.settings.max_body_bytes
    with MemoryShare(scope, limit) as share:
        batch = await parse_and_store_body(backends, scope, [await read_request_body(request, limit, share)])
    receipt = Receipt(
        accepted=len(batch.events), skipped=batch.skipped, errors=batch.refusals, warnings=batch.warnings
    )
    if batch.refusals:
        metrics.events.add(batch.skipped, {"outcome": "refused"})
        if not batch.events:
            first = batch.refusals[0]
            reason = f"no line is an event; line {first.line}: {first.reason}"
            raise BadInputError(reason, **receipt.model_dump())
    return receipt
