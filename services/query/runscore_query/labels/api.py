from typing import Annotated, Any
from uuid import uuid4

from fastapi import APIRouter, Body, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from runscore_contracts.fields import Text
from runscore_contracts.labels import MOST_LABELS_A_REQUEST, LabelReceipt, NewLabels
from runscore_contracts.limits import MIB
from runscore_contracts.queries.labels import LabelOptions
from runscore_contracts.sessions import Deleted
from runscore_domain.errors import BadInputError
from runscore_query.labels import service
from runscore_query.web.input_guards import NO_BODY, SmallBodyRoute
from runscore_query.web.routes import serve
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends


class _LabelsRoute(SmallBodyRoute):
    limit = 4 * MIB


router = APIRouter(tags=["labels"], route_class=_LabelsRoute)
langfuse_router = APIRouter(prefix="/api/public", route_class=_LabelsRoute)


@router.post("/labels")
async def add_labels(
    body: NewLabels,
    query: Annotated[LabelOptions, Query()],
    backends: UsesBackends,
    scope: Scope = scope_for(service.add_labels),
) -> LabelReceipt:
    """Needs `labels:add`, or for end users' feedback `events:add`. A bad label costs only itself.

    Each has `session_id` or `trace_id`, `key` and `value`, and may have `comment`, `author`, `source`, `random` and
    `slice`. A value that does not fit its key's definition is refused.
    """
    return await service.add_labels(backends, scope, body, query)


serve(router.get("/labels"), service.list_labels)
serve(router.delete("/labels", dependencies=[NO_BODY]), service.delete_labels, into=Deleted)

_LangfuseScope = Annotated[Scope, scope_for(service.add_langfuse_scores, or_as_password=True)]
_Scores = Annotated[list[Any], Field(max_length=MOST_LABELS_A_REQUEST)]


@langfuse_router.post("/scores")
async def add_scores_as_langfuse(
    body: Annotated[_Scores | dict[str, Any], Body()], backends: UsesBackends, scope: _LangfuseScope
) -> JSONResponse:
    """Version 5 of Langfuse's SDK sends a list here, and the plain API client of earlier versions sends one score."""
    reasons = await service.add_langfuse_scores(backends, scope, body if isinstance(body, list) else [body])
    if isinstance(body, dict):
        if reasons:
            raise BadInputError(reasons[0])
        return JSONResponse({"id": str(uuid4())})
    if not reasons:
        return JSONResponse({"message": "Accepted"}, 202)
    errors = [{"message": reason} for reason in reasons.values()]
    return JSONResponse(
        {"accepted": len(body) - len(reasons), "rejected": len(reasons), "errors": errors}, 207
    )


class _LangfuseEvent(BaseModel):
    id: Text
    type: str
    body: Any = None


class _LangfuseBatch(BaseModel):
    batch: list[_LangfuseEvent] = Field(max_length=MOST_LABELS_A_REQUEST)


@langfuse_router.post("/ingestion", status_code=207)
async def add_events_as_langfuse(
    body: _LangfuseBatch, backends: UsesBackends, scope: _LangfuseScope
) -> dict[str, Any]:
    """Earlier versions of Langfuse's SDK send each score here, as an event."""
    scores = [event for event in body.batch if event.type == "score-create"]
    refused = await service.add_langfuse_scores(backends, scope, [event.body for event in scores])
    advice = "only scores are read here; version 3 or later of the SDK sends traces as OpenTelemetry"
    reasons = {event.id: advice for event in body.batch if event.type != "score-create"}
    reasons |= {scores[index].id: reason for index, reason in refused.items()}
    return {
        "successes": [{"id": event.id, "status": 201} for event in body.batch if event.id not in reasons],
        "errors": [
            {"id": event_id, "status": 400, "message": reason} for event_id, reason in reasons.items()
        ],
    }
