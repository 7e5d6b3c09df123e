"""Runs any set of services as one HTTP application."""

import asyncio
import contextlib
import gc
import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import prometheus_client
import uvicorn
from fastapi import APIRouter, FastAPI, Response
from starlette.types import ASGIApp

from runscore_contracts import __version__
from runscore_runtime.backends import Backends, UsesBackends
from runscore_runtime.http import errors
from runscore_runtime.http.preparing import Edge
from runscore_runtime.messaging.broker import BrokerUnavailableError
from runscore_store.database import StoreUnavailableError

log = logging.getLogger(__name__)

# Probes, and what open pages ask for every second.
_UNTRACED = frozenset({"/health", "/ready", "/metrics", "/arrivals", "/queue/work"})

Loop = Callable[[Backends], Coroutine[None, None, None]]


@dataclass(frozen=True)
class Service:
    routers: Sequence[APIRouter] = ()
    """Served under /v1."""
    unprefixed: Sequence[APIRouter] = ()
    """Served at the root."""
    loops: Sequence[Loop] = ()
    """Run until cancelled."""
    needs_broker: bool = False


def build_app(services: Sequence[Service]) -> FastAPI:
    app = FastAPI(
        title="Runscore",
        version=__version__,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        openapi_url=None,
        # FastAPI's log records quote exception messages, which may quote a transcript.
        telemetry={
            "logs": False,
            "operation_spans": False,
            "exclude": lambda scope: scope["path"] in _UNTRACED,
        },
    )
    app.add_middleware(Edge)
    errors.install(app)
    app.include_router(_probes(needs_broker=any(service.needs_broker for service in services)))
    for service in services:
        for router in service.routers:
            app.include_router(router, prefix="/v1")
        for router in service.unprefixed:
            app.include_router(router, include_in_schema=False)
    return app


def _probes(*, needs_broker: bool) -> APIRouter:
    router = APIRouter(tags=["health"])

    @router.get("/health")
    async def health() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @router.get("/ready")
    async def ready(backends: UsesBackends) -> dict[str, str]:
        """The service can do its work; otherwise 503, with `check` naming what fails."""
        try:
            await backends.database.check()
            if needs_broker:
                await backends.broker.check()
        except (StoreUnavailableError, BrokerUnavailableError) as error:
            check = "database" if isinstance(error, StoreUnavailableError) else "broker"
            raise errors.ApiError(503, f"{check}: {error}", errors.RETRY_SOON, check=check) from error
        return {"status": "ok"}

    @router.get("/metrics", include_in_schema=False)
    def prometheus_metrics() -> Response:
        return Response(
            prometheus_client.generate_latest(), media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4
        )

    return router


async def _report_unusable_database(backends: Backends) -> None:
    """Says at the start what `/ready` would, for whoever reads only the log."""
    try:
        await backends.database.check()
    except StoreUnavailableError as error:
        log.error("not ready: %s", error)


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
        app, lifespan=lifespan, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=5
    )
    server = _Server(config)
    async with asyncio.TaskGroup() as group:
        group.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True


@contextlib.asynccontextmanager
async def running(
    backends: Backends, services: Sequence[Service], listener: socket.socket
) -> AsyncIterator[None]:
    """A loop that dies takes the process with it, so that no service looks healthy while it does no work."""
    app = build_app(services)
    app.state.backends = backends
    # What has been imported lives for ever, so no collection need look at it again.
    gc.freeze()
    gc.set_threshold(20_000)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(loop(backends)) for service in services for loop in service.loops]
        tasks.append(group.create_task(_report_unusable_database(backends)))
        try:
            async with serving(app, listener):
                yield
        finally:
            for task in tasks:
                task.cancel()
