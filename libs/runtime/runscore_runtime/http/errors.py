"""Every failed request is answered as `{"error": "a sentence", "request_id": "..."}`."""

import logging
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from runscore_store.database import (
    READ_TIME_LIMIT_SECS,
    ConflictError,
    NotFoundError,
    QueryTooSlowError,
    StoreUnavailableError,
)
from runscore_store.sessions.transcripts import TranscriptTooLargeError
from runscore_store.slicing import BadQueryError

log = logging.getLogger(__name__)

RETRY_SOON = {"Retry-After": "2"}


class ApiError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None, **fields: Any):
        super().__init__(message)
        self.status, self.headers, self.fields = status, headers or {}, fields


def as_api_error(error: Exception) -> ApiError:
    match error:
        case ApiError():
            return error
        case HTTPException():
            return ApiError(error.status_code, str(error.detail).lower(), error.headers)
        case RequestValidationError():
            return _invalid_request(error)
        case BadQueryError():
            return ApiError(400, str(error))
        case ClientDisconnect():
            return ApiError(400, "the request was cut off")
        case NotFoundError():
            return ApiError(404, str(error))
        case ConflictError():
            return ApiError(409, str(error))
        case TranscriptTooLargeError():
            return ApiError(413, f"{error}; page through /v1/events instead")
        case QueryTooSlowError():
            return ApiError(
                503, f"the query took over {READ_TIME_LIMIT_SECS} s; narrow its time range or filters"
            )
        case StoreUnavailableError():
            return ApiError(503, str(error), RETRY_SOON)
    return ApiError(500, "internal error; the server's log has the cause")


def _invalid_request(error: RequestValidationError) -> ApiError:
    first = error.errors()[0]
    part, *path = first["loc"]
    return describe_invalid({**first, "loc": path}, part)


def describe_invalid(first: Mapping[str, Any], part: str) -> ApiError:
    """`first` is one of Pydantic's errors, and `part` is where the input came from."""
    path = first["loc"]
    name = ".".join(
        step
        for step in path
        if isinstance(step, str) and not step.startswith(("function", "str-", "literal[", "list["))
    )
    reason = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if first["type"] == "extra_forbidden":
        reason = "this route has no such " + ("field" if part == "body" else "parameter")
    elif isinstance(first.get("input"), bytes):
        reason = "send it as JSON, with `Content-Type: application/json`"
    return ApiError(422 if part == "body" else 400, f"{name or part}: {reason}")


async def _respond(request: Request, error: Exception) -> JSONResponse:
    answer = as_api_error(error)
    request_id = request.state.request_id
    if answer.status == 500:
        log.error("request %s failed with %s", request_id, type(error).__name__)
    body = {"error": str(answer), **answer.fields, "request_id": request_id}
    return JSONResponse(body, answer.status, answer.headers)


def install(app: FastAPI) -> None:
    for kind in (
        ApiError,
        HTTPException,
        RequestValidationError,
        BadQueryError,
        ClientDisconnect,
        NotFoundError,
        ConflictError,
        TranscriptTooLargeError,
        QueryTooSlowError,
        StoreUnavailableError,
        Exception,
    ):
        app.add_exception_handler(kind, _respond)
