"""Connections to Postgres: asyncpg for the set-based write path, SQLModel for the rest.

Every statement has a time limit on the server, and a slightly longer one here for a server that is frozen or cut off.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeVar, TypeVarTuple

import asyncpg
from sqlalchemy import event, exc
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlmodel import SQLModel
from sqlmodel.ext.asyncio.session import AsyncSession
from sqlmodel.sql.expression import Select, SelectOfScalar

from runscore_domain.errors import QueryTooSlowError, RunscoreError, StoreUnavailableError
from runscore_store.database import outages
from runscore_store.database.scope import Scope
from runscore_store.database.sharing import ConnectionShares
from runscore_store.database.urls import read_url

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[Any] | asyncpg.pool.PoolConnectionProxy[Any]
else:
    Connection = asyncpg.Connection

Row = TypeVar("Row")
Columns = TypeVarTuple("Columns")

SCHEMA_REVISION = max(path.name[:4] for path in Path(__file__).parent.glob("migrations/versions/[0-9]*.py"))
MIGRATION_LOCK = "hashtext('runscore.migrate')"

_CONNECT_TIMEOUT_SECS = 5
_WAIT_FOR_A_CONNECTION_SECS = 20
_ANSWER_MARGIN_SECS = 3
_CHECK_WITHIN_SECS = 3
_REMEMBER_FULL_DISK_SECS = 120

# A frozen service must not keep a session's lock for ever.
_SESSION_SETTINGS = "SET timezone = 'UTC'; SET jit = off; SET idle_in_transaction_session_timeout = '60s'"
_DENIED_TABLES = """
SELECT string_agg(name, ', ' ORDER BY name) FROM unnest($1::text[]) AS name
WHERE NOT has_table_privilege(name, 'SELECT, INSERT, UPDATE, DELETE')
"""
_IS_MIGRATING = f"""
SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND objid = {MIGRATION_LOCK}::oid
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
"""


class _Limits(NamedTuple):
    statement_secs: int
    connections: int
    planning: str = ""


class Pace(Enum):
    """Each kind of work has connections of its own, so that none can take them all from another."""

    CHECK = _Limits(statement_secs=_CHECK_WITHIN_SECS, connections=1)
    # A plan is kept for as long as its connection. One made while a table was small must not scan it once it has grown.
    QUICK = _Limits(statement_secs=20, connections=10, planning="SET enable_seqscan = off")
    # Filters differ too much in selectivity for one cached plan to suit them all.
    READ = _Limits(
        statement_secs=30,
        connections=20,
        planning="SET plan_cache_mode = force_custom_plan; SET client_connection_check_interval = '1s'",
    )
    SLOW = _Limits(statement_secs=600, connections=3)


class Database:
    """Connects on first use, so a service starts while Postgres is away or has yet to be migrated."""

    def __init__(self, url: str) -> None:
        self._address = read_url(url)
        self._pools: dict[Pace, asyncpg.Pool[Any]] = {}
        self._engines = {pace: self._new_engine(pace) for pace in (Pace.READ, Pace.SLOW)}
        self._snapshots = self._engines[Pace.READ].execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )
        self._shares = {
            pace: ConnectionShares(pace.value.connections, _WAIT_FOR_A_CONNECTION_SECS) for pace in Pace
        }
        self._full_disk: tuple[float, StoreUnavailableError] | None = None

    def _new_engine(self, pace: Pace) -> AsyncEngine:
        kept = (pace.value.connections + 1) // 2
        engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=partial(self.connect, pace),
            hide_parameters=True,
            pool_size=kept,
            max_overflow=pace.value.connections - kept,
            pool_timeout=_WAIT_FOR_A_CONNECTION_SECS,
        )
        event.listen(engine.sync_engine, "checkout", _refuse_closed)
        return engine

    async def __aenter__(self) -> Self:
        for pace in (Pace.CHECK, Pace.QUICK, Pace.SLOW):
            self._pools[pace] = await asyncpg.create_pool(
                min_size=0,
                max_size=pace.value.connections,
                connect=lambda *_, pace=pace, **__: self.connect(pace),
                reset=_keep_settings,
            )
        return self

    async def __aexit__(self, *_: object) -> None:
        for pool in self._pools.values():
            pool.terminate()
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_MARGIN_SECS):
                for engine in self._engines.values():
                    await engine.dispose()

    async def connect(self, pace: Pace | None) -> "asyncpg.Connection[Any]":
        """Opens a connection that the caller closes. With no pace it has no time limit and takes any schema."""
        limit_secs, _, planning = pace.value if pace else _Limits(statement_secs=0, connections=1)
        settings = f"{_SESSION_SETTINGS}; SET statement_timeout = '{limit_secs}s'; {planning}"
        connection = None
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_SECS):
                connection = await asyncpg.connect(
                    self._address.dsn,
                    ssl=self._address.tls,
                    command_timeout=limit_secs + _ANSWER_MARGIN_SECS if pace else None,
                )
                await connection.execute(settings)
                if self._address.schema:
                    use_schema = "SELECT set_config('search_path', quote_ident($1), false)"
                    await connection.execute(use_schema, self._address.schema)
                if pace:
                    await _check_schema(connection)
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, Exception) and not isinstance(error, RunscoreError):
                raise outages.as_connection_error(error) from error
            raise
        return connection

    @asynccontextmanager
    async def connection(
        self, pace: Pace = Pace.QUICK, scope: Scope | None = None
    ) -> AsyncIterator[Connection]:
        """Work of which an organisation can start any amount gives its scope, and so leaves connections for others."""
        with self.outages_named():
            async with self._shares[pace].reserve_for(scope.org_id) if scope else nullcontext():
                async with asyncio.timeout(_WAIT_FOR_A_CONNECTION_SECS):
                    connection = await self._pools[pace].acquire()
                try:
                    yield connection
                except (TimeoutError, asyncio.CancelledError):
                    # Putting it back would wait for the server, which may never answer.
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()
                    raise
                finally:
                    await self._pools[pace].release(connection)

    @asynccontextmanager
    async def transaction(
        self, pace: Pace = Pace.QUICK, scope: Scope | None = None, *, may_be_lost: bool = False
    ) -> AsyncIterator[Connection]:
        """Runs a transaction. One that `may_be_lost` in a crash of Postgres does not wait for the disk."""
        # asyncpg's own transaction would, after a time-out, wait for a frozen server to roll back.
        async with self.connection(pace, scope) as connection:
            await connection.execute("BEGIN; SET LOCAL synchronous_commit = off" if may_be_lost else "BEGIN")
            try:
                yield connection
            except TimeoutError:
                raise
            except Exception:
                with suppress(asyncpg.InterfaceError):
                    await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    @asynccontextmanager
    async def snapshot(self, scope: Scope | None = None) -> AsyncIterator[AsyncSession]:
        """Reads that all see the same moment, on one of the connections that the organisation may have."""
        with self.outages_named():
            try:
                async with (
                    self._shares[Pace.READ].reserve_for(scope.org_id if scope else None),
                    AsyncSession(self._snapshots) as session,
                ):
                    yield session
            except exc.DBAPIError as error:
                if outages.error_sqlstate(error) != asyncpg.QueryCanceledError.sqlstate:
                    raise
                limit = f"the query took over {Pace.READ.value.statement_secs} s"
                raise QueryTooSlowError(f"{limit}; narrow its time range or filters") from error

    @asynccontextmanager
    async def session(self, pace: Pace = Pace.READ) -> AsyncIterator[AsyncSession]:
        """Gives a SQLModel session in a transaction, for ordinary writes."""
        with self.outages_named():
            async with AsyncSession(self._engines[pace], expire_on_commit=False) as session, session.begin():
                yield session

    async def fetch(self, sql: str, *arguments: object, pace: Pace = Pace.QUICK) -> list[Any]:
        """Runs one statement on a connection of its own, as `fetchrow`, `fetchval` and `execute` also do."""
        async with self.connection(pace) as connection:
            return await connection.fetch(sql, *arguments)

    async def fetchrow(self, sql: str, *arguments: object, pace: Pace = Pace.QUICK) -> Any:
        return next(iter(await self.fetch(sql, *arguments, pace=pace)), None)

    async def fetchval(self, sql: str, *arguments: object, pace: Pace = Pace.QUICK) -> Any:
        row = await self.fetchrow(sql, *arguments, pace=pace)
        return None if row is None else row[0]

    async def execute(self, sql: str, *arguments: object, pace: Pace = Pace.QUICK) -> None:
        await self.fetch(sql, *arguments, pace=pace)

    async def read_all(self, scope: Scope | None, query: SelectOfScalar[Row]) -> list[Row]:
        """Runs a query for one table's rows, or for one column, in a snapshot of its own."""
        async with self.snapshot(scope) as session:
            return list(await session.exec(query))

    async def read_first(self, scope: Scope | None, query: SelectOfScalar[Row]) -> Row | None:
        return next(iter(await self.read_all(scope, query)), None)

    async def read_one(self, scope: Scope | None, query: SelectOfScalar[Row]) -> Row:
        (row,) = await self.read_all(scope, query)
        return row

    async def read_tuples(self, scope: Scope | None, query: Select[*Columns]) -> list[tuple[*Columns]]:
        """Runs a query for several columns in a snapshot of its own."""
        async with self.snapshot(scope) as session:
            return list(await session.exec(query))

    async def check(self) -> None:
        """Raises unless Postgres answers at once, and has the schema that this release uses."""
        with self.outages_named():
            async with asyncio.timeout(_CHECK_WITHIN_SECS), self.connection(Pace.CHECK) as connection:
                await _check_schema(connection)
                if denied := await connection.fetchval(_DENIED_TABLES, list(SQLModel.metadata.tables)):
                    raise outages.no_rights_error(denied)

    @contextmanager
    def outages_named(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (outage := outages.as_outage(error)) is None:
                raise
            if outages.error_sqlstate(error) == outages.DISK_FULL:
                self._full_disk = time.monotonic(), outage
            raise outage from error

    async def check_writable(self) -> None:
        with self.outages_named():
            async with asyncio.timeout(_CHECK_WITHIN_SECS), self.connection(Pace.CHECK) as connection:
                is_read_only = await connection.fetchval("SHOW transaction_read_only") == "on"
        if is_read_only:
            raise outages.read_only_error()

    @property
    def full_disk(self) -> StoreUnavailableError | None:
        """Returns the error of a recent write that met a full disk. Reads still work then, so `check` cannot see it."""
        if self._full_disk and time.monotonic() - self._full_disk[0] < _REMEMBER_FULL_DISK_SECS:
            return self._full_disk[1]
        return None


async def _check_schema(connection: Connection) -> None:
    """Each new connection is checked, so no statement meets a schema that it was not written for."""
    try:
        found = await connection.fetchval("SELECT version_num FROM alembic_version")
    except asyncpg.UndefinedTableError:
        found = None
    if found == SCHEMA_REVISION:
        return
    if await connection.fetchval(_IS_MIGRATING):
        fix = "Wait for `runscore migrate` to finish."
        raise StoreUnavailableError("the database is being migrated", fix)
    has = f"the database has schema {found}" if found else "the database has no schema"
    if found and found > SCHEMA_REVISION:
        advice, fix = "upgrade this service", "Upgrade Runscore."
    else:
        advice, fix = "run `runscore migrate`", outages.MIGRATE
    raise StoreUnavailableError(f"{has} and this release needs {SCHEMA_REVISION}; {advice}", fix)


async def _keep_settings(_: object) -> None:
    """Spares the pool's usual RESET, a round trip for each use."""


def _refuse_closed(connection: Any, *_: object) -> None:
    """After a restart of Postgres the pool reconnects, rather than failing a request for each connection."""
    if connection.driver_connection.is_closed():
        raise exc.DisconnectionError
