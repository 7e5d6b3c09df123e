"""The ASGI application that serves a user's handlers under the evaluator contract."""

import hmac
import inspect
import json
import logging
import math
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from runscore.evaluator.answers import EvaluationError, RetryLater, config_as_json, result_as_json
from runscore.evaluator.redaction import redacted_traceback
from runscore_contracts.evaluator import EvalRequest
from runscore_contracts.jsontext import parse_payload
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES, describe_size

log = logging.getLogger("runscore.evaluator")

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Evaluator:
    """Serve it with `uvicorn module:app`. With `token=None`, anyone who can reach it may call it."""

    def __init__(self, token: str | None = None, *, title: str = "Runscore evaluator") -> None:
        if token is not None and not token.strip():
            raise ValueError("the token is empty; pass token=None to run without one")
        self._token = token and token.strip()
        self._handlers: dict[str, Callable[..., Any]] = {}
        self.app = FastAPI(
            title=title,
            openapi_url=None,
            redirect_slashes=False,
            # FastAPI's log records quote exception messages, which may quote a transcript.
            telemetry={"auto_configure": _should_export_traces(), "logs": False, "operation_spans": False},
        )
        guarded = [Depends(self._check_token)]
        self.app.get("/health")(self._serve_health)
        self.app.get("/config", dependencies=guarded)(self._serve_config)
        self.app.post("/evaluate", dependencies=guarded)(self._serve_evaluation)
        self.app.get("/evaluate/{job_id:path}", dependencies=guarded)(self._serve_job_poll)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(scope, receive, send)

    def evaluator(self, function: Handler) -> Handler:
        """Registers the function that takes an `EvalRequest`."""
        return self._register_handler("evaluator", function)

    def job_lookup(self, function: Handler) -> Handler:
        """Registers the function that takes the id of a job that was answered with `JobPending`."""
        return self._register_handler("job_lookup", function)

    def config(self, function: Handler) -> Handler:
        """Registers the function that returns an `EvaluatorConfig`."""
        return self._register_handler("config", function)

    def _register_handler(self, role: str, function: Handler) -> Handler:
        if role in self._handlers:
            raise ValueError(f"a function is already registered with @app.{role}")
        self._handlers[role] = function
        return function

    async def _check_token(self, request: Request) -> None:
        if self._token is None:
            return
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(offered.strip().encode("latin-1"), self._token.encode())
        if not (matches and scheme.lower() == "bearer"):
            raise HTTPException(401, "invalid bearer token", {"WWW-Authenticate": "Bearer"})

    async def _serve_health(self) -> dict[str, str]:
        return {"status": "ok"}

    async def _serve_config(self) -> Response:
        return await self._response_from_handler(self._handlers.get("config", dict), config_as_json)

    async def _serve_evaluation(self, request: Request) -> Response:
        handler = self._handler_for_role("evaluator")
        transcript = _parse_transcript(await _read_body_within_limit(request))
        transcript.idempotency_key = request.headers.get("idempotency-key")
        return await self._response_from_handler(handler, result_as_json, transcript)

    async def _serve_job_poll(self, job_id: str) -> Response:
        handler = self._handler_for_role("job_lookup")
        return await self._response_from_handler(handler, partial(result_as_json, polled_id=job_id), job_id)

    def _handler_for_role(self, role: str) -> Callable[..., Any]:
        if role not in self._handlers:
            raise HTTPException(404, f"no function is registered with @app.{role}")
        return self._handlers[role]

    async def _response_from_handler(
        self, handler: Callable[..., Any], to_wire: Callable[[object], dict[str, Any]], *arguments: object
    ) -> Response:
        try:
            if inspect.iscoroutinefunction(handler):
                answer = handler(*arguments)
            else:
                answer = await run_in_threadpool(handler, *arguments)
            body = json.dumps(to_wire(await answer if inspect.isawaitable(answer) else answer))
        except EvaluationError as error:
            failed = {"status": "error", "error": str(error) or "the evaluation failed"}
            body = json.dumps(result_as_json({**failed, "evaluator_version": error.evaluator_version}))
        except RetryLater as error:
            raise HTTPException(503, str(error), {"Retry-After": str(math.ceil(error.seconds))}) from None
        except Exception as error:
            description = await run_in_threadpool(redacted_traceback, error, arguments, self._token)
            log.error("the handler raised, and Runscore is answered 500:\n%s", description)
            raise HTTPException(500, "the evaluator raised an internal error") from None
        return Response(body, media_type="application/json")


def _should_export_traces() -> bool:
    """Traces are exported if the `OTEL_*` variables can be followed and the program has not set tracing up."""
    try:
        import opentelemetry.exporter.otlp.proto.http  # noqa: F401
        from opentelemetry import trace
    except ImportError:
        return False
    over_http = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL", "") in ("", "http/protobuf")
    return over_http and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


async def _read_body_within_limit(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_TRANSCRIPT_BYTES:
            limit = describe_size(MAX_TRANSCRIPT_BYTES)
            raise HTTPException(413, f"the transcript is over the limit of {limit}")
    return body


def _parse_transcript(body: bytearray) -> EvalRequest:
    # Pydantic's own parser stops at 200 levels, which a permitted event exceeds once it is in a transcript.
    try:
        return EvalRequest.model_validate(parse_payload(body.decode("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from None
    except (ValueError, RecursionError):
        raise HTTPException(422, "the body is not JSON that Python can read") from None
