"""POST /v1/traces, which answers in the encoding that it was asked in."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from google.protobuf.json_format import MessageToDict
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runscore_domain.errors import (
    UnsupportedFormatError,
)
from runscore_ingest.body import read_body
from runscore_ingest.budget import budget
from runscore_ingest.otlp.holding import take_in
from runscore_ingest.otlp.wire import read_export
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends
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


router = APIRouter(tags=["events"], route_class=_OtlpRoute)


@router.post(
    "/traces",
    response_model=dict[str, Any],
    openapi_extra={"requestBody": {"content": {_JSON: {"schema": {"type": "object"}}}}},
)
async def add_traces(request: Request, backends: UsesBackends, scope: Scope = scope_for(take_in)) -> Response:
    """An OTLP/HTTP trace export, in protobuf or JSON. A 200 means that it is committed; sending again is safe."""
    if (media_type := _media_type(request)) not in (_PROTOBUF, _JSON):
        raise UnsupportedFormatError(f"the Content-Type must be {_PROTOBUF} or {_JSON}")
    limit, is_json = backends.settings.max_body_bytes, media_type == _JSON
    with budget.share(limit) as share:
        body = await read_body(request, limit, share)
        share.grow_to(len(body) * _MEMORY_PER_BYTE)
        if len(body) > _READ_IN_THREAD_BYTES:
            export = await asyncio.to_thread(read_export, body, is_json=is_json)
        else:
            export = read_export(body, is_json=is_json)
        if export.traces:
            await take_in(backends, scope, export.traces)
    answer = ExportTraceServiceResponse()
    if export.rejected:
        answer.partial_success.rejected_spans = export.rejected
        answer.partial_success.error_message = export.first_reason
    return (
        JSONResponse(MessageToDict(answer))
        if is_json
        else Response(answer.SerializeToString(), media_type=_PROTOBUF)
    )
