"""Serves an ASGI application on a socket that is already open."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from typing import Literal

import uvicorn
from starlette.types import ASGIApp

# Whoever closes an idle connection first must be the one who sends on it, or a request can meet the close and get
# a 502. Proxies and load balancers keep theirs for 60 to 600 s.
KEEP_ALIVE_SECS = 650


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the command's to handle: it may have several servers to stop, in order."""
        yield


@contextlib.asynccontextmanager
async def serving(
    app: ASGIApp, listener: socket.socket, lifespan: Literal["auto", "off"] = "off"
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        lifespan=lifespan,
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=KEEP_ALIVE_SECS,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    async with asyncio.TaskGroup() as group:
        group.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
