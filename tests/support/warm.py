"""One database that serves test after test, with its connections kept open.

Most of a short test's time would go into a new database, new connections, compiling SQL and building routes. So these
are kept. The services themselves, their settings and their streams are new for each test.
"""

import asyncio
import contextvars
import copy
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from unittest import mock

import asyncpg
import uvloop

from runscore_cli import serving
from runscore_runtime import service
from runscore_store.database.connections import Database
from tests.support import running

_TABLES = "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'public'"
_TABLE_BYTES = "SELECT sum(pg_relation_size(name::regclass)) FROM unnest($1::text[]) AS name"
# DELETE is many times quicker than TRUNCATE for a few rows, but it leaves dead rows for later tests to scan.
_MOST_DEAD_BYTES = 1_000_000
_SEQUENCES = """
SELECT format('SELECT setval(%L, %s, %L)', sequencename, coalesce(last_value, start_value), last_value IS NOT NULL)
FROM pg_sequences WHERE schemaname = 'public'
"""
_OTHER_CONNECTIONS = """
SELECT pid, state FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""


class _TrackedDatabase(Database):
    """Knows which of the server's processes belong to its open connections."""

    def __init__(self, url):
        super().__init__(url)
        self._connections = []

    async def connect(self, pace):
        connection = await super().connect(pace)
        self._connections.append(connection)
        return connection

    def server_pids(self):
        self._connections = [connection for connection in self._connections if not connection.is_closed()]
        return {connection.get_server_pid() for connection in self._connections}


class WarmDatabase:
    """Give it a newly migrated database. One set of services at a time may run on it."""

    def __init__(self, url):
        self.url = url
        self.is_in_use = False
        self._apps = {}
        # Connections belong to an event loop, so the loop is kept too. It runs only while it is needed.
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)

    def __enter__(self):
        self._run(self._open())
        return self

    def __exit__(self, *_):
        self._run(self._close())
        running.call_on_a_thread(self._runner.close)

    @contextmanager
    def serving(self, names, settings, port):
        """Runs the named services on the kept connections, and gives their URL."""
        self.is_in_use = True
        try:
            with running.on_a_thread(self._services(names, settings, port), self._run_here) as url:
                yield url
        finally:
            self.is_in_use = False

    def reset(self):
        """Puts every table and sequence back as the migrations left it. No service may be running."""
        self._run(self._reset())

    def _run(self, coroutine):
        running.call_on_a_thread(self._run_here, coroutine)

    def _run_here(self, coroutine):
        self._runner.run(coroutine, context=contextvars.Context())

    async def _open(self):
        self._database = await _TrackedDatabase(self.url).__aenter__()
        self._admin = await asyncpg.connect(self.url)
        # The reset runs on this connection, and must fire neither triggers nor foreign keys.
        await self._admin.execute("SET session_replication_role = replica")
        self._tables = [name for (name,) in await self._admin.fetch(_TABLES)]
        self._reset_script = await _save_contents(self._admin, self._tables)

    async def _close(self):
        await self._database.__aexit__()
        await self._admin.close()

    @asynccontextmanager
    async def _services(self, names, settings, port):
        earlier_tasks = asyncio.all_tasks()
        # The copy shares the connections, but not what the services remember about a `Database` object.
        context = running.services(names, settings, port, copy.copy(self._database))
        try:
            async with AsyncExitStack() as cleanup:
                with self._reusing_app(names):
                    url = await cleanup.enter_async_context(context)
                yield url
        finally:
            await _cancel(asyncio.all_tasks() - earlier_tasks)

    def _reusing_app(self, names):
        if names not in self._apps:
            self._apps[names] = service.build_app(serving.load_services(*names))
        return mock.patch.object(service, "build_app", return_value=self._apps[names])

    async def _reset(self):
        # A connection that a stopping service cut off could still commit after the reset, so it must be gone first.
        while unwanted := await self._busy_or_abandoned_pids():
            if unwanted & self._database.server_pids():
                await self._database.__aexit__()
                self._database = await _TrackedDatabase(self.url).__aenter__()
            await self._admin.execute("SELECT pg_terminate_backend(unnest($1::int[]))", unwanted)
            await asyncio.sleep(0.005)
        if await self._admin.fetchval(_TABLE_BYTES, self._tables) > _MOST_DEAD_BYTES:
            await self._admin.execute(f"TRUNCATE {', '.join(self._tables)}")
        await self._admin.execute(self._reset_script)

    async def _busy_or_abandoned_pids(self):
        kept = self._database.server_pids()
        connections = await self._admin.fetch(_OTHER_CONNECTIONS)
        return {pid for pid, state in connections if state != "idle" or pid not in kept}


async def _save_contents(connection, tables):
    """Copies every table aside, and returns the SQL that brings the present contents back."""
    script = [f"DELETE FROM {table}" for table in tables]
    for table in tables:
        if await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"):
            await connection.execute(f"CREATE TEMPORARY TABLE saved_{table} AS TABLE {table}")
            script.append(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE TABLE saved_{table}")
    script += [statement for (statement,) in await connection.fetch(_SEQUENCES)]
    return "; ".join(script)


async def _cancel(tasks):
    """Ends what the services left behind, as closing their event loop would."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
