"""Runs services as a process: its socket, its signals, and its one-line failures."""

import asyncio
import importlib
import logging
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress

import uvloop

from runscore_cli.failure import CommandError, Exit
from runscore_domain.errors import BrokerUnavailableError, RunscoreError, SettingsError, StoreUnavailableError
from runscore_runtime.backends import Backends, connect
from runscore_runtime.http.openapi import documenting
from runscore_runtime.service import Service, running
from runscore_runtime.settings import load_settings
from runscore_runtime.telemetry import tracing
from runscore_runtime.waiting import until_cancelled

log = logging.getLogger(__name__)


ALL_SERVICES = ("ingest", "scheduler", "dispatcher", "query")


def load_services(*names: str) -> list[Service]:
    services: list[Service] = [importlib.import_module(f"runscore_{name}").service for name in names]
    if "query" in names:
        services.append(documenting(lambda: load_services(*ALL_SERVICES)))
    return services


def open_listening_socket(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CommandError(f"cannot listen on {host}:{port}: {reason}; choose another with --port") from None


def listener_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_until_stopped(name: str, work: Callable[[], Coroutine[None, None, None]]) -> bool:
    """Returns whether `work` finished. The first signal cancels it; later ones leave its clean-up alone."""

    async def work_finishes() -> bool:
        task, loop = asyncio.create_task(work()), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task
        return not task.cancelled()

    try:
        tracing.set_up(name)
        return uvloop.run(work_finishes())
    except Exception as error:
        raise _as_startup_failure(error) or error from error.__cause__


def _as_startup_failure(error: BaseException) -> CommandError | None:
    match error:
        case ExceptionGroup():
            return _as_startup_failure(error.exceptions[0])
        case CommandError():
            return error
        case SettingsError():
            return CommandError(str(error), Exit.USAGE)
        case StoreUnavailableError():
            return CommandError(f"DATABASE_URL: {error}. {error.fix}", Exit.NETWORK)
        case BrokerUnavailableError():
            return CommandError(f"NATS_URL: {error}", Exit.NETWORK)
        case RunscoreError():
            return CommandError(str(error))
    return None


def run_service(name: str, host: str, port: int) -> None:
    async def serve() -> None:
        settings = load_settings()
        services = load_services(name)
        async with connect(settings) as backends:
            with open_listening_socket(host, port) as listener:
                async with running(backends, services, listener):
                    log.info("%s is listening on %s", name, listener_url(listener))
                    await until_cancelled()

    run_until_stopped(f"runscore-{name}", serve)


async def migrate_schema_and_streams(backends: Backends) -> None:
    from runscore_store.database.migrate import migrate

    # The broker is checked first, because once the schema has changed the old release cannot be started again.
    await backends.broker.check(wait_secs=5)
    await backends.broker.check_jetstream()
    await migrate(backends.database, lambda line: print(line, file=sys.stderr, flush=True))
    try:
        await backends.declare_streams(update=True)
    except BrokerUnavailableError as error:
        cause = f"the schema is up to date, so only this release opens the database, but {error}"
        raise BrokerUnavailableError(cause, error.fix) from error


def run_migration() -> None:
    async def migrate() -> None:
        async with connect(load_settings()) as backends:
            await migrate_schema_and_streams(backends)

    if not run_until_stopped("runscore-migrate", migrate):
        raise CommandError("stopped before the migration had finished; run it again")
    print("The schema and the streams are up to date.")
