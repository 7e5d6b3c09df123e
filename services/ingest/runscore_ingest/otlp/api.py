"""POST /v1/traces and /v1/logs, which answer in the encoding that they were asked in."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runscore_contracts.blindness import CUT
from runscore_domain.errors import (
    UnsupportedFormatError,
)
from runscore_ingest.body import read_body
from runscore_ingest.budget import budget
from runscore_ingest.otlp.holding import take_in
from runscore_ingest.otlp.logs import read_logs
from runscore_ingest.otlp.wire import Export, read_export
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http.errors import as_failure

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
# As Python objects, spans take several times their size on the wire.
_MEMORY_PER_BYTE = 4
_READ_IN_THREAD_BYTES = 1024 * 1024


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _OtlpRoute(APIRoute):
    """OTLP wants every failure as a `google.rpc.Status`."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_export(request: Request) -> Response:
            try:
                return await handle(request)
            except Exception as error:
                if (failure := as_failure(error)).status == 500:
                    raise
            if _media_type(request) == _PROTOBUF:
                return Response(
                    Status(message=failure.message).SerializeToString(),
                    failure.status,
                    failure.headers,
                    _PROTOBUF,
                )
            ours = {"error": failure.message, **failure.fields, "request_id": request.state.request_id}
            return JSONResponse({"message": failure.message, **ours}, failure.status, failure.headers)

        return handle_export


router, as_langfuse = (APIRouter(tags=["events"], route_class=_OtlpRoute) for _ in range(2))
_DOCUMENTED: dict[str, Any] = {
    "response_model": dict[str, Any],
    "openapi_extra": {"requestBody": {"content": {_JSON: {"schema": {"type": "object"}}}}},
}


@router.post("/traces", **_DOCUMENTED)
async def add_traces(request: Request, backends: UsesBackends, scope: Scope = scope_for(take_in)) -> Response:
    """An OTLP/HTTP trace export, in protobuf or JSON. A 200 means that it is committed; sending again is safe."""
    export = await _take_in(request, backends, scope, read_export)
    answer = ExportTraceServiceResponse()
    if export.rejected or export.has_cut_spans:
        answer.partial_success.rejected_spans = export.rejected
        answer.partial_success.error_message = export.first_reason or f"{CUT.cause}. {CUT.cure}"
    return _reply(request, answer)


@router.post("/logs", **_DOCUMENTED)
async def add_logs(request: Request, backends: UsesBackends, scope: Scope = scope_for(take_in)) -> Response:
    """An OTLP/HTTP logs export. GenAI messages join their spans, and every other log is discarded."""
    export = await _take_in(request, backends, scope, read_logs)
    answer = ExportLogsServiceResponse()
    if export.rejected:
        answer.partial_success.rejected_log_records = export.rejected
        answer.partial_success.error_message = export.first_reason
    return _reply(request, answer)


@as_langfuse.post("/api/public/otel/v1/traces")
async def add_traces_as_langfuse(
    request: Request, backends: UsesBackends, scope: Scope = scope_for(take_in, or_as_password=True)
) -> Response:
    return await add_traces(request, backends, scope)


async def _take_in(request: Request, backends: Backends, scope: Scope, read: Callable[..., Export]) -> Export:
    if (media_type := _media_type(request)) not in (_PROTOBUF, _JSON):
        raise UnsupportedFormatError(f"the Content-Type must be {_PROTOBUF} or {_JSON}")
    limit, is_json = backends.settings.max_body_bytes, media_type == _JSON
    with budget.share(limit) as share:
        body = await read_body(request, limit, share)
        share.grow_to(len(body) * _MEMORY_PER_BYTE)
        if len(body) > _READ_IN_THREAD_BYTES:
            export = await asyncio.to_thread(read, body, is_json=is_json)
        else:
            export = read(body, is_json=is_json)
        if export.traces:
            await take_in(backends, scope, export.traces)
    return export


def _reply(request: Request, answer: Message) -> Response:
    if _media_type(request) == _JSON:
        return JSONResponse(MessageToDict(answer))
    return Response(answer.SerializeToString(), media_type=_PROTOBUF)
