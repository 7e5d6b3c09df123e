"""Reads a request's body within the size limit and the memory budget."""

import asyncio
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Self

from fastapi import Request

from runscore_contracts.limits import MIB, describe_size
from runscore_contracts.records import GZIP_MAGIC
from runscore_domain import errors
from runscore_store.database.scope import Scope

# A stalled sender must not hold its share of the budget for ever.
_ARRIVE_WITHIN_SECS = 120
_STALLED_AFTER_SECS = 20
# A parsed event takes about this many more bytes than its text.
_BYTES_PER_EVENT = 256
_SMALL_BYTES = 4 * MIB
_KEPT_FOR_SMALL_BYTES = 32 * MIB
_TINY_BYTES = MIB // 4
_KEPT_FOR_TINY_BYTES = 16 * MIB
_KEPT_FOR_LIGHT_ORGS_BYTES = 32 * MIB


class MemoryShare:
    """Holds a request's part of the process's memory budget until the end of a `with` block.

    Large requests share room for two of the largest. Smaller ones have more room, so that they can go on, and so
    has an organisation that holds little.
    """

    _held_by_org: ClassVar[Counter[int]] = Counter()

    def __init__(self, scope: Scope, largest_request: int) -> None:
        self._org_id = scope.org_id
        self._room = 2 * max(largest_request, _SMALL_BYTES)
        self.size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held_by_org[self._org_id] -= self.size

    def reserve_bytes(self, size: int) -> None:
        """Grows the share to `size`. No request counts for more than all the room, so each can run when alone."""
        size = max(min(size, self._room), self.size)
        growth = size - self.size
        # A large request may crowd into the small ones' room, or steady small ones would keep it out for ever.
        room = self._room + (_KEPT_FOR_SMALL_BYTES if size <= _SMALL_BYTES else _KEPT_FOR_SMALL_BYTES // 2)
        room += _KEPT_FOR_TINY_BYTES if size <= _TINY_BYTES else 0
        room += _KEPT_FOR_LIGHT_ORGS_BYTES if self._held_by_org[self._org_id] + growth <= _SMALL_BYTES else 0
        if growth and self._held_by_org.total() + growth > room:
            raise errors.UnavailableError("too many large requests are in progress; send this one again")
        self._held_by_org[self._org_id] += growth
        self.size = size


async def read_request_body(request: Request, limit: int, share: MemoryShare) -> bytes:
    def check_size_and_reserve(size: int) -> None:
        if size > limit:
            advice = "after decompression (MAX_BODY_BYTES); send it in parts"
            raise errors.TooLargeError(f"the request is over the limit of {describe_size(limit)} {advice}")
        share.reserve_bytes(size)

    encoding = request.headers.get("content-encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "x-gzip", "deflate"):
        raise errors.UnsupportedFormatError("the Content-Encoding must be gzip or deflate")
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
        raise errors.StalledUploadError(f"the body did not arrive {limits}") from None

    # Gzip is recognised by its first bytes, because `curl --data-binary @events.gz` sends no Content-Encoding.
    if (is_gzip := body.getvalue().startswith(GZIP_MAGIC)) or encoding == "deflate":
        chunks, body = (_gunzipped_chunks if is_gzip else _inflated_chunks)(body.getvalue()), io.BytesIO()
        try:
            while chunk := await asyncio.to_thread(next, chunks, b""):
                check_size_and_reserve(body.tell() + len(chunk))
                body.write(chunk)
        except (OSError, EOFError, zlib.error) as error:
            name = "gzip" if is_gzip else "deflate"
            raise errors.BadInputError(f"the {name} data is damaged or cut off ({error})") from None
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
