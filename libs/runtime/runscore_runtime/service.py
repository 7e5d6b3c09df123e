"""Runs any set of services as one HTTP application, with their background work."""

import asyncio
import contextlib
import gc
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, FastAPI
from faststream.nats import NatsRouter

from runscore_contracts import __version__
from runscore_runtime.backends import Backends
from runscore_runtime.http import errors
from runscore_runtime.http.abandoning import StopAbandonedReads
from runscore_runtime.http.prefixes import strip_prefixes
from runscore_runtime.http.preparing import PrepareRequest
from runscore_runtime.http.probes import ReadinessCheck, probe_router
from runscore_runtime.http.server import serving
from runscore_runtime.loops import Loop, share_faults
from runscore_runtime.waiting import until_set

# Probes, and what open pages ask for every second.
_UNTRACED = frozenset({"/health", "/ready", "/metrics", "/arrivals", "/evaluators/work"})
_WAIT_FOR_FIRST_LOOPS_SECS = 2
_THREAD_TURN_SECS = 0.001


@dataclass(frozen=True)
class Subscription:
    router: NatsRouter
    process: Callable[[], Coroutine[None, None, None]]
    """Works on what the router's handlers have received, until it is cancelled."""


@dataclass(frozen=True)
class Service:
    routers: Sequence[APIRouter] = ()
    """These routers are served under /v1."""
    unprefixed: Sequence[APIRouter] = ()
    """These routers are served at the root."""
    subscribe: Callable[[Backends], Subscription] | None = None
    first_loop: Callable[[Backends, asyncio.Event], Coroutine[None, None, None]] | None = None
    """The other loops and the subscribers start once this loop has set its event."""
    loops: Sequence[Loop] = ()
    """Each loop runs until it is cancelled."""
    other_server: Callable[[Backends, str], contextlib.AbstractAsyncContextManager[None]] | None = None
    """Serves another protocol, on the host that it is given, for as long as HTTP is served."""
    checks: Sequence[ReadinessCheck] = ()
    """What `/ready` needs besides the database."""
    lost_page: errors.LostPage | None = None
    """Answers a browser that asks for an address which is no page."""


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
            "exclude": lambda scope: strip_prefixes(scope["path"]).path in _UNTRACED,
        },
    )
    app.add_middleware(PrepareRequest)
    app.add_middleware(StopAbandonedReads)
    errors.install(app, next((service.lost_page for service in services if service.lost_page), None))
    app.include_router(probe_router([check for service in services for check in service.checks]))
    for service in services:
        for router in service.routers:
            app.include_router(router, prefix="/v1")
        for router in service.unprefixed:
            app.include_router(router, include_in_schema=False)
    return app


async def _run_background_work(backends: Backends, service: Service, has_begun: asyncio.Event) -> None:
    async with asyncio.TaskGroup() as group:
        if service.first_loop:
            group.create_task(service.first_loop(backends, has_begun))
            await has_begun.wait()
        has_begun.set()
        for loop in service.loops:
            group.create_task(loop(backends))
        if service.subscribe:
            subscription = service.subscribe(backends)
            group.create_task(backends.broker.serve(subscription.router))
            group.create_task(subscription.process())


@contextlib.asynccontextmanager
async def running(
    backends: Backends, services: Sequence[Service], listener: socket.socket
) -> AsyncIterator[None]:
    app = build_app(services)
    app.state.backends = backends
    # What has been imported lives for ever, so no collection need look at it again.
    gc.freeze()
    gc.set_threshold(20_000)
    # While a thread parses a large body, the event loop waits this long for the GIL at each step of every request.
    sys.setswitchinterval(_THREAD_TURN_SECS)
    host = listener.getsockname()[0]
    begun = [asyncio.Event() for _ in services]
    async with asyncio.TaskGroup() as group:
        background_work = map(partial(_run_background_work, backends), services, begun)
        tasks = [group.create_task(work) for work in (*background_work, share_faults(backends))]
        try:
            # The first request should not meet the last run's evaluator. With Postgres away, it gets a 503 anyway.
            await until_set(*begun, at_most_secs=_WAIT_FOR_FIRST_LOOPS_SECS)
            async with contextlib.AsyncExitStack() as servers:
                for service in services:
                    if service.other_server:
                        await servers.enter_async_context(service.other_server(backends, host))
                await servers.enter_async_context(serving(app, listener))
                yield
        finally:
            for task in tasks:
                task.cancel()
