"""Every failed request is answered as `{"error": "a sentence", "request_id": "..."}`."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runscore_contracts.fields import validation_error_reason
from runscore_domain import errors

log = logging.getLogger(__name__)

# An error has the status of its nearest ancestor here.
_STATUSES: dict[type, int] = {
    errors.BadInputError: 400,
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.StalledUploadError: 408,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.UnsupportedFormatError: 415,
    errors.BadBodyError: 422,
    errors.TooManyTriesError: 429,
    errors.NoEvaluatorError: 503,
    errors.QueryTooSlowError: 503,
    errors.UnavailableError: 503,
}
_HEADERS: dict[type, dict[str, str]] = {
    errors.UnauthenticatedError: {"WWW-Authenticate": "Bearer"},
    errors.UnavailableError: {"Retry-After": "2"},
}


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    fields: Mapping[str, object] = field(default_factory=dict)


def as_failure(error: Exception) -> Failure:
    match error:
        case HTTPException():
            return Failure(error.status_code, str(error.detail).lower(), error.headers or {})
        case RequestValidationError():
            first = error.errors()[0]
            part, *path = first["loc"]
            return as_failure(describe_invalid({**first, "loc": path}, part))
        case ClientDisconnect():
            return Failure(400, "the request was cut off")
        case errors.RunscoreError():
            for kind in type(error).__mro__:
                if kind in _STATUSES:
                    return Failure(_STATUSES[kind], str(error), _HEADERS.get(kind, {}), error.fields)
    return Failure(500, "internal error; the server's log has the cause")


def describe_invalid(first: Mapping[str, Any], part: str) -> errors.BadInputError:
    """`first` is one of Pydantic's errors, and `part` is where the input came from."""
    steps = [step for step in first["loc"] if isinstance(step, str)]
    name = ".".join(step for step in steps if not step.startswith(("function", "str-", "literal[", "list[")))
    reason = validation_error_reason(first)
    if first["type"] == "extra_forbidden":
        reason = "this route has no such " + ("field" if part == "body" else "parameter")
    elif isinstance(first.get("input"), bytes):
        reason = "send it as JSON, with `Content-Type: application/json`"
    kind = errors.BadBodyError if part == "body" else errors.BadQueryError
    return kind(f"{name or part}: {reason}")


LostPage = Callable[[Request], Response]


def _is_a_lost_browser(request: Request, failure: Failure) -> bool:
    is_typed_in = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    is_for_the_api = "authorization" in request.headers or request.scope["path"].startswith("/v1/")
    return failure.status in (401, 404, 405) and is_typed_in and not is_for_the_api


async def _respond(lost_page: LostPage | None, request: Request, error: Exception) -> Response:
    failure = as_failure(error)
    if lost_page and _is_a_lost_browser(request, failure):
        return lost_page(request)
    request_id = request.state.request_id
    if failure.status == 500:
        log.error("request %s failed with %s", request_id, type(error).__name__)
    body = {"error": failure.message, **failure.fields, "request_id": request_id}
    return JSONResponse(body, failure.status, failure.headers)


def install(app: FastAPI, lost_page: LostPage | None) -> None:
    for kind in (errors.RunscoreError, HTTPException, RequestValidationError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, partial(_respond, lost_page))
