"""Reads a request's body within the size limit."""

import asyncio
import gzip
import io
import zlib

from fastapi import Request

from runscore_contracts.limits import describe_size
from runscore_contracts.records import GZIP_MAGIC
from runscore_runtime.errors import ApiError


async def read_body(request: Request, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise ApiError(415, "the only Content-Encoding that is read is gzip")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    received = io.BytesIO()
    async for chunk in request.stream():
        received.write(chunk)
        _check_size(received.tell(), limit)
    body = received.getvalue()
    # `curl --data-binary @events.gz` sends no Content-Encoding.
    if body.startswith(GZIP_MAGIC):
        body = await asyncio.to_thread(_gunzip, body, limit + 1)
        _check_size(len(body), limit)
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ApiError(
            413,
            f"the request is over the limit of {describe_size(limit)} after decompression"
            " (MAX_BODY_BYTES); send it in parts",
        )


def _gunzip(body: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise ApiError(400, f"the gzip data is damaged or cut off ({error})") from None
