"""Answers that a browser saves as a file. A reader that stalls is cut off, and large ones share a budget of memory."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Send

from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES, MIB
from runscore_domain.errors import UnavailableError

_STALLED_AFTER_SECS = 20
_CHUNK_BYTES = 128 * 1024
_BUDGET_BYTES = 2 * MAX_TRANSCRIPT_BYTES
_MOST_AT_ONCE = 4
_WAIT_FOR_ROOM_SECS = 30

_held: list[int] = []


def _attachment_headers(name: str) -> dict[str, str]:
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    exact = "" if plain == name else f"; filename*=UTF-8''{quote(name, safe='')}"
    return {"Content-Disposition": f'attachment; filename="{plain}"{exact}'}


class Download(StreamingResponse):
    def __init__(
        self, name: str, media_type: str, content: AsyncIterator[str] | AsyncIterator[bytes]
    ) -> None:
        super().__init__(content, headers=_attachment_headers(name), media_type=media_type)

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            async with asyncio.timeout(_STALLED_AFTER_SECS):
                await send(message)

        # The server closes the connection of an answer that is left unfinished.
        with suppress(TimeoutError):
            await super().stream_response(send_in_time)


def transcript_download(session_id: str, transcript: bytes) -> Response:
    async def chunks() -> AsyncIterator[bytes]:
        for start in range(0, len(transcript), _CHUNK_BYTES):
            yield transcript[start : start + _CHUNK_BYTES]

    response = Download(f"session-{session_id}.json", "application/json", chunks())
    response.headers["Content-Length"] = str(len(transcript))
    return response


async def _reserve_download_memory() -> AsyncIterator[Callable[[int], Awaitable[None]]]:
    own: list[int] = []

    async def wait_for(size: int) -> None:
        if size < MIB:
            return
        for _ in range(_WAIT_FOR_ROOM_SECS * 10):
            if len(_held) < _MOST_AT_ONCE and sum(_held) + size <= _BUDGET_BYTES:
                _held.append(size)
                own.append(size)
                return
            await asyncio.sleep(0.1)
        raise UnavailableError("too many large exports are in progress; ask again")

    try:
        yield wait_for
    finally:
        for size in own:
            _held.remove(size)


Room = Annotated[Callable[[int], Awaitable[None]], Depends(_reserve_download_memory)]
"""Waits until so many bytes may be held, and keeps them reserved until the answer has been sent."""
