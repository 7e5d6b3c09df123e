"""Routes for sessions."""

import re
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Path, Query, Response
from pydantic import AfterValidator

from runscore_contracts.api import Deleted, Pruned, Queued, Session, SessionPage
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.states import Permission, Trigger
from runscore_domain.filters import PruneQuery, SessionQuery, refuse_nul
from runscore_runtime.auth.bearer import needs
from runscore_runtime.backends import UsesBackends
from runscore_runtime.http.errors import ApiError
from runscore_runtime.telemetry.tracing import current_traceparent
from runscore_store.jobs import queueing
from runscore_store.sessions import deleting, transcripts
from runscore_store.sessions import reads as sessions

router, unprefixed = (APIRouter(tags=["sessions"]) for _ in range(2))

SessionId = Annotated[
    str, Path(description="URL-encoded, `/` too."), AfterValidator(lambda raw: refuse_nul(unquote(raw)))
]


@router.get("/sessions", dependencies=needs(Permission.EVALUATIONS_READ))
async def list_sessions(query: Annotated[SessionQuery, Query()], backends: UsesBackends) -> SessionPage:
    """Sessions, newest start first, each with its latest evaluation."""
    return await sessions.page(backends.database, query, evaluator_set=await backends.evaluator_is_set())


@router.get("/sessions/{session_id}", dependencies=needs(Permission.EVALUATIONS_READ))
async def get_session(session_id: SessionId, backends: UsesBackends) -> Session:
    """One session, with its latest evaluation."""
    return await sessions.get(backends.database, session_id, evaluator_set=await backends.evaluator_is_set())


@router.delete("/sessions/{session_id}", dependencies=needs(Permission.SESSIONS_DELETE))
async def delete_session(session_id: SessionId, backends: UsesBackends) -> Deleted:
    """Remove a session with its events, its job and its evaluations."""
    await deleting.delete_session(backends.database, session_id)
    return Deleted(deleted=1)


@router.post("/prune", dependencies=needs(Permission.SESSIONS_DELETE))
async def prune_sessions(query: Annotated[PruneQuery, Query()], backends: UsesBackends) -> Pruned:
    """Remove up to 500 old sessions. Repeat it until none remains."""
    database = backends.database
    deleted = 0 if query.dry_run else await deleting.prune_some(database, query.before)
    remaining = await deleting.count_prunable(database, query.before, None if query.dry_run else 1000)
    return Pruned(deleted=deleted, remaining=remaining)


@unprefixed.get(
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


@unprefixed.post(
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
