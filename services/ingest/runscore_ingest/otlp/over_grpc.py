"""Serves OTLP over gRPC, with the same keys and limits as over HTTP."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc

from runscore_contracts.events import IngestOptions
from runscore_domain.errors import SettingsError, UnauthenticatedError
from runscore_ingest.body import MemoryShare
from runscore_ingest.otlp.holding import ingest_spans
from runscore_ingest.otlp.receiving import LOGS, TRACES, OtlpSignal, store_export_and_answer
from runscore_runtime.auth.bearer import authenticate, scope_from_headers
from runscore_runtime.backends import Backends
from runscore_runtime.http.errors import as_failure

log = logging.getLogger(__name__)

_SERVICES = {
    "opentelemetry.proto.collector.trace.v1.TraceService": TRACES,
    "opentelemetry.proto.collector.logs.v1.LogsService": LOGS,
}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    503: grpc.StatusCode.UNAVAILABLE,
}
_FINISH_WITHIN_SECS = 5
_LARGEST_LIMIT = 2**31 - 1


@asynccontextmanager
async def serving_grpc(backends: Backends, host: str) -> AsyncIterator[None]:
    limit = min(backends.settings.max_body_bytes, _LARGEST_LIMIT)
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", limit), ("grpc.so_reuseport", 0)])
    # Export is served as a stream, so that its body is read only after its key is checked. On the wire, a stream of one
    # message is a plain call.
    for name, signal in _SERVICES.items():
        export = partial(_answer_grpc_export, backends, signal)
        methods: dict[str, Any] = {"Export": grpc.stream_unary_rpc_method_handler(export)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, methods)])
    address = f"{f'[{host}]' if ':' in host else host}:{backends.settings.otlp_grpc_port}"
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise SettingsError(f"OTLP_GRPC_PORT: cannot listen on {address}; choose another") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(_FINISH_WITHIN_SECS)


async def _answer_grpc_export(
    backends: Backends,
    signal: OtlpSignal,
    bodies: AsyncIterator[bytes],
    call: "grpc.aio.ServicerContext[Any, Any]",
) -> bytes:
    try:
        headers = {name: str(value) for name, value in call.invocation_metadata() or ()}
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthenticatedError("send a key as `authorization: Bearer <key>`")
        scope = scope_from_headers(await authenticate(backends, key, headers), headers)
        scope.require(*ingest_spans.permissions)
        # A gRPC call has no query string, so the options are in its metadata.
        options = IngestOptions(
            **{name: headers.get(f"x-runscore-{name}") == "true" for name in IngestOptions.model_fields}
        )
        with MemoryShare(scope, backends.settings.max_body_bytes) as share:
            body = await anext(bodies, b"")
            return (
                await store_export_and_answer(backends, scope, signal, body, share, options)
            ).as_protobuf()
    except Exception as error:
        if (failure := as_failure(error)).status == 500:
            log.exception("an export over gRPC failed")
    return await call.abort(_CODES.get(failure.status, grpc.StatusCode.INTERNAL), failure.message)
