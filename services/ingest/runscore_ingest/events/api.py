"""POST /events."""

import asyncio

from fastapi import APIRouter, Request

from runscore_contracts.events import Receipt
from runscore_domain.errors import (
    BadInputError,
)
from runscore_ingest.body import read_body
from runscore_ingest.budget import budget
from runscore_ingest.events.parsing import parse
from runscore_ingest.storing import policy_of, store_events
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends
from runscore_runtime.telemetry import metrics

router = APIRouter(tags=["events"])

# A smaller body is parsed in a few milliseconds, less than it would lose by sharing the GIL.
_PARSE_IN_THREAD_BYTES = 512 * 1024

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
    with budget.share(limit) as share:
        body = await read_body(request, limit, share)
        rules = await policy_of(backends, scope)
        # Masking takes some ten times as long as parsing.
        is_long = len(body) * (10 if rules.redactor else 1) > _PARSE_IN_THREAD_BYTES
        batch = (
            await asyncio.to_thread(parse, body, rules.redactor) if is_long else parse(body, rules.redactor)
        )
        del body
        if batch.events:
            await store_events(backends, scope, rules, batch.events)
    receipt = Receipt(
        accepted=len(batch.events), skipped=batch.skipped, errors=batch.refusals, warnings=batch.warnings
    )
    if batch.refusals:
        metrics.events.add(batch.skipped, {"outcome": "refused"})
        if not batch.events:
            first = batch.refusals[0]
            raise BadInputError(
                f"no line is an event; line {first.line}: {first.reason}", **receipt.model_dump()
            )
    return receipt
