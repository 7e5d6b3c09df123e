"""Reads a request's body within the size limit and the memory budget."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial

from fastapi import Request

from runscore_contracts.limits import MIB, describe_size
from runscore_contracts.records import GZIP_MAGIC
from runscore_domain.errors import (
    BadInputError,
    StalledUploadError,
    TooLargeError,
    UnsupportedFormatError,
)
from runscore_ingest.budget import MemoryShare

# A stalled sender must not hold its share of the budget for ever.
_ARRIVE_WITHIN_SECS = 120
_STALLED_AFTER_SECS = 20
# A parsed event takes about this many more bytes than its text.
_BYTES_PER_EVENT = 256


async def read_request_body(request: Request, limit: int, share: MemoryShare) -> bytes:
    def check_size_and_reserve(size: int) -> None:
        if size > limit:
            advice = "after decompression (MAX_BODY_BYTES); send it in parts"
            raise TooLargeError(f"the request is over the limit of {describe_size(limit)} {advice}")
        share.reserve_bytes(size)

    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise UnsupportedFormatError("the Content-Encoding must be gzip or deflate")
    check_size_and_reserve(int(request.headers.get("content-length", 0)))
    body = io.BytesIO()
    try:
        async with asyncio.timeout(_ARRIVE_WITHIN_SECS), asyncio.timeout(_STALLED_AFTER_SECS) as stall:
            async for chunk in request.stream():
                check_size_and_reserve(body.tell() + len(chunk))
                body.write(chunk)
                stall.reschedule(asyncio.get_running_loop().time() + _STALLED_AFTER_SECS)
    except TimeoutError:
        limits = f"within {_ARRIVE_WITHIN_SECS} s, or stalled for {_STALLED_AFTER_SECS} s"
        raise StalledUploadError(f"the body did not arrive {limits}") from None

    # Gzip is recognised by its first bytes, because `curl --data-binary @events.gz` sends no Content-Encoding.
    if (is_gzip := body.getvalue().startswith(GZIP_MAGIC)) or encoding == "deflate":
        chunks, body = (_gunzipped_chunks if is_gzip else _inflated_chunks)(body.getvalue()), io.BytesIO()
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                check_size_and_reserve(body.tell() + len(chunk))
                body.write(chunk)
        except (OSError, EOFError, zlib.error) as error:
            name = "gzip" if is_gzip else "deflate"
            raise BadInputError(f"the {name} data is damaged or cut off ({error})") from None
    content = body.getvalue()
    share.reserve_bytes(len(content) + _BYTES_PER_EVENT * content.count(b'"session_id"'))
    return content


def _gunzipped_chunks(packed: bytes) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=io.BytesIO(packed)).read, MIB), b"")


def _inflated_chunks(packed: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    while chunk := inflater.decompress(packed, MIB):
        yield chunk
        packed = inflater.unconsumed_tail
    if not inflater.eof:
        raise EOFError("it has no end")
