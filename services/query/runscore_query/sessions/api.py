from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from runscore_contracts.evaluations import Queued
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.queries.changes import ReEvaluation
from runscore_query.sessions import service
from runscore_query.web.downloads import Room, transcript_download
from runscore_query.web.input_guards import NO_BODY, NO_INPUT
from runscore_query.web.paths import PathText
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router, unprefixed = (APIRouter(tags=["sessions"]) for _ in range(2))
serve(router.get("/sessions"), service.list_sessions)
serve(router.get("/sessions/{session_id}"), service.get_session)
serve(router.delete("/sessions/{session_id}", dependencies=NO_INPUT), service.delete_session)
serve(router.post("/prune", dependencies=[NO_BODY]), service.prune_sessions)


@unprefixed.get("/sessions/{session_id}/export", response_model=EvalRequest)
async def export_session(
    session_id: PathText,
    backends: UsesBackends,
    room: Room,
    transcript: Literal["full", "folded", ""] = "full",
    scope: Scope = scope_for(service.export_transcript),
) -> Response:
    """Byte for byte, the request that the evaluator would get now. One that would be too large is always folded."""
    return transcript_download(
        session_id,
        await service.export_transcript(backends, scope, session_id, room, folded=transcript == "folded"),
    )


@unprefixed.post("/sessions/{session_id}/re-evaluate", status_code=202)
async def re_evaluate_session(
    session_id: PathText,
    query: Annotated[ReEvaluation, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.queue_re_evaluation),
) -> Queued:
    """Queue an evaluation of the session as it stands. Earlier results are kept."""
    await service.queue_re_evaluation(backends, scope, session_id, query.evaluator)
    return Queued(session_id=session_id, status="queued")
