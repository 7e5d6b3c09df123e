"""Routes for one session."""

import re
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Path, Response
from pydantic import AfterValidator

from runscore_contracts.api import Queued
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.filters import refuse_nul
from runscore_contracts.states import Permission, Trigger
from runscore_runtime.auth import needs
from runscore_runtime.backends import UsesBackends
from runscore_runtime.errors import ApiError
from runscore_runtime.telemetry import current_traceparent
from runscore_store import queueing, transcripts

router = APIRouter(tags=["sessions"])

SessionId = Annotated[
    str, Path(description="URL-encoded, `/` too."), AfterValidator(lambda raw: refuse_nul(unquote(raw)))
]


@router.get(
    "/sessions/{session_id}/export", dependencies=needs(Permission.EVENTS_READ), response_model=EvalRequest
)
async def export_session(session_id: SessionId, backends: UsesBackends) -> Response:
    """Byte for byte, the request that the evaluator would get now."""
    head = await transcripts.current_head(backends.database, session_id)
    return Response(
        await transcripts.build(backends.database, head),
        media_type="application/json",
        headers={"Content-Disposition": _attachment(f"session-{session_id}.json")},
    )


def _attachment(name: str) -> str:
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    exact = "" if plain == name else f"; filename*=UTF-8''{quote(name, safe='')}"
    return f'attachment; filename="{plain}"{exact}'


@router.post(
    "/sessions/{session_id}/re-evaluate", dependencies=needs(Permission.EVALUATIONS_TRIGGER), status_code=202
)
async def re_evaluate_session(session_id: SessionId, backends: UsesBackends) -> Queued:
    """Queue an evaluation of the session as it stands. Earlier results are kept."""
    if not await backends.evaluator_is_set():
        await transcripts.current_head(backends.database, session_id)
        raise ApiError(503, "no evaluator is set; set EVALUATOR_ENDPOINT")
    job = queueing.NewJob(session_id, Trigger.MANUAL, current_traceparent())
    due = await queueing.queue_on_request(backends.database, job)
    if due is None:
        raise ApiError(409, "an evaluation of this session is already in flight")
    backends.broker.publish_soon([due])
    return Queued(session_id=session_id, status="queued")
