"""Reads a request's body within the size limit and the memory budget."""

import asyncio
import gzip
import io
import zlib

from fastapi import Request

from runscore_contracts.limits import MIB, describe_size
from runscore_contracts.records import GZIP_MAGIC
from runscore_domain.errors import (
    BadInputError,
    StalledUploadError,
    TooLargeError,
    UnsupportedFormatError,
)
from runscore_ingest.budget import Share

# A stalled sender must not hold its share of the budget for ever.
_ARRIVE_WITHIN_SECS = 120
# Once parsed, an event takes about this much more than its text.
_BYTES_PER_EVENT = 256


async def read_body(request: Request, limit: int, share: Share) -> bytes:
    def admit(size: int) -> None:
        if size > limit:
            advice = "after decompression (MAX_BODY_BYTES); send it in parts"
            raise TooLargeError(f"the request is over the limit of {describe_size(limit)} {advice}")
        share.grow_to(size)

    if request.headers.get("content-encoding", "").lower() not in ("", "identity", "gzip", "x-gzip"):
        raise UnsupportedFormatError("the only Content-Encoding that is read is gzip")
    admit(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    try:
        async with asyncio.timeout(_ARRIVE_WITHIN_SECS):
            async for chunk in request.stream():
                admit(body.tell() + len(chunk))
                body.write(chunk)
    except TimeoutError:
        raise StalledUploadError(f"the body did not arrive within {_ARRIVE_WITHIN_SECS} s") from None

    # `curl --data-binary @events.gz` sends no Content-Encoding.
    if body.getvalue().startswith(GZIP_MAGIC):
        packed, body = gzip.GzipFile(fileobj=io.BytesIO(body.getvalue())), io.BytesIO()
        while chunk := await asyncio.to_thread(_unpack_some, packed):
            admit(body.tell() + len(chunk))
            body.write(chunk)
    content = body.getvalue()
    share.grow_to(len(content) + _BYTES_PER_EVENT * content.count(b'"session_id"'))
    return content


def _unpack_some(packed: gzip.GzipFile) -> bytes:
    try:
        return packed.read(MIB)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInputError(f"the gzip data is damaged or cut off ({error})") from None
