"""Serves POST /v1/traces and /v1/logs, which answer in the encoding of the request."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from google.rpc.status_pb2 import Status

from runscore_contracts.events import IngestOptions
from runscore_domain.errors import UnsupportedFormatError
from runscore_ingest.body import MemoryShare, read_request_body
from runscore_ingest.otlp.holding import ingest_spans
from runscore_ingest.otlp.receiving import LOGS, TRACES, OtlpSignal, store_export_and_answer
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import as_failure

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_Options = Annotated[IngestOptions, Query()]


def _request_media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _OtlpRoute(APIRoute):
    """Answers every failure with a `google.rpc.Status`, as OTLP requires."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_export(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                if (failure := as_failure(error)).status == 500:
                    raise
            if _request_media_type(request) == _PROTOBUF:
                status = Status(message=failure.message).SerializeToString()
                return Response(status, failure.status, failure.headers, _PROTOBUF)
            ours = {"error": failure.message, **failure.fields, "request_id": request.state.request_id}
            return JSONResponse({"message": failure.message, **ours}, failure.status, failure.headers)

        return handle_export


router, langfuse_router = (APIRouter(tags=["events"], route_class=_OtlpRoute) for _ in range(2))
_DOCUMENTED: dict[str, Any] = {
    "response_model": dict[str, Any],
    "openapi_extra": {"requestBody": {"content": {_JSON: {"schema": {"type": "object"}}}}},
}


@router.post("/traces", **_DOCUMENTED)
async def add_traces(
    request: Request, options: _Options, backends: UsesBackends, scope: Scope = scope_for(ingest_spans)
) -> Response:
    """An OTLP/HTTP trace export, in protobuf or JSON. A 200 means that it is committed; sending again is safe."""
    return await _answer_http_export(request, options, backends, scope, TRACES)


@router.post("/logs", **_DOCUMENTED)
async def add_logs(
    request: Request, options: _Options, backends: UsesBackends, scope: Scope = scope_for(ingest_spans)
) -> Response:
    """An OTLP/HTTP logs export. GenAI messages join their spans, and every other log is discarded."""
    return await _answer_http_export(request, options, backends, scope, LOGS)


@langfuse_router.post("/api/public/otel/v1/traces")
async def add_traces_as_langfuse(
    request: Request,
    options: _Options,
    backends: UsesBackends,
    scope: Scope = scope_for(ingest_spans, or_as_password=True),
) -> Response:
    return await add_traces(request, options, backends, scope)


async def _answer_http_export(
    request: Request, options: IngestOptions, backends: Backends, scope: Scope, signal: OtlpSignal
) -> Response:
    if (media_type := _request_media_type(request)) not in (_PROTOBUF, _JSON):
        raise UnsupportedFormatError(f"the Content-Type must be {_PROTOBUF} or {_JSON}")
    limit, is_json = backends.settings.max_body_bytes, media_type == _JSON
    with MemoryShare(scope, limit) as share:
        body = await read_request_body(request, limit, share)
        answer = await store_export_and_answer(backends, scope, signal, body, share, options, is_json=is_json)
    if is_json:
        return JSONResponse(answer.as_json())
    return Response(answer.as_protobuf(), media_type=_PROTOBUF)
