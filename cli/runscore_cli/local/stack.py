"""Starts the private servers and the four services, and stops them in the opposite order."""

import asyncio
import logging
import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from runscore.api.state_files import LocalRunscore
from runscore_cli import serving
from runscore_cli.failure import CommandError
from runscore_cli.local import data_dir, programs
from runscore_cli.local.nats import PrivateNats
from runscore_cli.local.postgres import PrivatePostgres
from runscore_cli.local.registry import announcing_to_clients
from runscore_cli.local.server import PrivateServer
from runscore_domain.errors import RunscoreError
from runscore_runtime.auth.keyring import secret_digest
from runscore_runtime.backends import Backends, connect
from runscore_runtime.http.probes import ReadinessCheck
from runscore_runtime.loops import Loop, Rounds, loop
from runscore_runtime.service import Service, running
from runscore_runtime.settings import load_settings
from runscore_runtime.waiting import until_cancelled
from runscore_store.database.scope import DEFAULT_ORG_ID, Scope

log = logging.getLogger(__name__)

_PRIVATE: dict[str, type[PrivateServer]] = {"database_url": PrivatePostgres, "nats_url": PrivateNats}


@dataclass(frozen=True)
class StackOptions:
    command: str
    host: str
    port: int
    data_dir: Path | None
    install: bool

    @property
    def folder(self) -> Path:
        return (self.data_dir or data_dir.default_data_dir(self.command)).expanduser().resolve()


@dataclass(frozen=True)
class Stack:
    url: str
    key: str
    backends: Backends


def _private_servers_needed() -> dict[str, type[PrivateServer]]:
    return {setting: kind for setting, kind in _PRIVATE.items() if not os.environ.get(setting.upper())}


def run_with_programs(options: StackOptions, work: Callable[[], Coroutine[None, None, None]]) -> None:
    """Runs `work` until it is stopped, once the private servers' programs are installed."""
    needed = [kind.program for kind in _private_servers_needed().values()]
    programs.ensure_installed(needed, install=options.install)
    serving.run_until_stopped("runscore", work)


@asynccontextmanager
async def running_local_stack(
    options: StackOptions, vet: Callable[[Backends], Awaitable[None]] | None = None, **overrides: str
) -> AsyncIterator[Stack]:
    """`vet` sees the migrated database before any service does, and may refuse it."""
    given = load_settings(**overrides)
    async with AsyncExitStack() as cleanup:
        cleanup.enter_context(data_dir.locking_folder(options.folder))
        listener = cleanup.enter_context(serving.open_listening_socket(options.host, options.port))
        if _private_servers_needed():
            data_dir.check_free_space(options.folder)
        servers = {
            setting: cleanup.enter_context(kind(options.folder))
            for setting, kind in _private_servers_needed().items()
        }
        given_key = given.admin_key.get_secret_value() if given.admin_key else None
        key = given_key or data_dir.read_or_create_secret(options.folder / "admin.key")
        urls = {setting: server.url for setting, server in servers.items()}
        secret_key = given.secret_key or data_dir.read_or_create_secret(options.folder / "secret.key")
        settings = load_settings(**overrides, **urls, admin_key=key, secret_key=secret_key)

        backends = await cleanup.enter_async_context(connect(settings))
        await serving.migrate_schema_and_streams(backends)
        if vet:
            await vet(backends)
        has_room = ReadinessCheck(
            "disk", lambda _: asyncio.to_thread(data_dir.check_free_space, options.folder), goes_first=True
        )
        restarts = list(map(_restart_loop_for, servers.values()))
        keeper = Service(loops=restarts, checks=[has_room] if servers else [])
        services = [keeper, *serving.load_services(*serving.ALL_SERVICES)]
        await cleanup.enter_async_context(running(backends, services, listener))
        url = serving.listener_url(listener)
        cleanup.enter_context(announcing_to_clients(LocalRunscore(options.command, url, key)))
        yield Stack(url, key, backends)


def _restart_loop_for(server: PrivateServer) -> Loop:
    @loop(f"keeping the private {server.name} running")
    async def keep_running(_: Backends) -> Rounds:
        while True:
            if not server.is_running:
                log.warning("the private %s has stopped; starting it again", server.name)
                starting = asyncio.create_task(asyncio.to_thread(server.start))
                try:
                    await asyncio.shield(starting)
                except CommandError as error:
                    # The loop's runner shows the text of Runscore's own errors, and of no other.
                    raise RunscoreError(str(error)) from None
                finally:
                    # A stop must not overtake a start, or the server would outlive the command.
                    await asyncio.wait([starting])
            yield 1

    return keep_running


async def describe_ready_stack(stack: Stack, options: StackOptions, landing: str = "/sessions") -> str:
    admin_key = stack.backends.settings.required("admin_key")
    admin = await stack.backends.keyring.holder_for_key(secret_digest(admin_key))
    assert admin
    link = await stack.backends.keyring.new_link(admin)
    key_file = shlex.quote(str(options.folder / "admin.key"))
    rows = await stack.backends.evaluators(Scope(DEFAULT_ORG_ID))
    names = [row.endpoint if row.is_configured_by_env else row.name for row in rows if row.enabled]
    evaluator = ", ".join(filter(None, names)) or f"none yet; add one at {stack.url}/evaluators"
    return (
        f"Runscore is ready at {stack.url}\n"
        f"  Sign in:    {stack.url}{link}&next={landing}  (works once; `runscore sign-in` makes another)\n"
        f"  Data:       {options.folder}\n"
        f"  Admin key:  {'ADMIN_KEY' if os.environ.get('ADMIN_KEY') else f'cat {key_file}'}\n"
        f"  Evaluator:  {evaluator}\n"
        "Stop it with Ctrl-C."
    )


def run_up(options: StackOptions) -> None:
    async def up() -> None:
        async with running_local_stack(options) as stack:
            print(await describe_ready_stack(stack, options), flush=True)
            await until_cancelled()

    run_with_programs(options, up)
