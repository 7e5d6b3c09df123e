"""Connections to Postgres: asyncpg for the set-based write path, SQLModel for reads."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeAlias
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import asyncpg
from sqlalchemy import event, exc
from sqlalchemy.ext.asyncio import create_async_engine
from sqlmodel.ext.asyncio.session import AsyncSession

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[Any] | asyncpg.pool.PoolConnectionProxy[Any]
else:
    Connection = asyncpg.Connection

SCHEMA_REVISION = "0001"
READ_TIME_LIMIT_SECS = 30

_CONNECT_TIMEOUT_SECS = 5
_COMMAND_TIMEOUT_SECS = 120
# A frozen service must not keep a session's lock for ever.
_SESSION_SETTINGS = "SET timezone = 'UTC'; SET jit = off; SET idle_in_transaction_session_timeout = '60s'"
# Providers put these libpq and Prisma options in their URLs. asyncpg would pass them to the server.
_FOREIGN_OPTIONS = ("channel_binding", "connect_timeout", "gssencmode", "keepalives", "pgbouncer", "supa")

# SQLSTATE classes: connection, authorisation, no such database, rollback, resources, shutdown, I/O.
_OUTAGE_STATES = ("08", "28", "3D", "40", "53", "57", "58", "25006", "25P03")
_MISSING_SCHEMA_STATES = ("42P01", "42703")


class StoreUnavailableError(Exception):
    """Postgres cannot be used just now. The message is safe to log and to show."""


class NotFoundError(LookupError):
    """The message is safe to show."""


class ConflictError(Exception):
    """What is stored stands in the way. The message is safe to show."""


class QueryTooSlowError(Exception):
    """A read ran past its time limit."""


class Database:
    """Connects on first use, so a service starts while Postgres is away."""

    def __init__(self, url: str, pool_size: int = 10) -> None:
        self._url = _for_asyncpg(url)
        self._pool_size = pool_size
        self.engine = create_async_engine(
            "postgresql+asyncpg://", async_creator=self._connect, hide_parameters=True, pool_size=pool_size
        )
        event.listen(self.engine.sync_engine, "checkout", _refuse_closed)
        self._snapshots = self.engine.execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )

    async def __aenter__(self) -> Self:
        self._pool = await asyncpg.create_pool(
            min_size=0, max_size=self._pool_size, connect=self._connect, reset=_keep_settings
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()
        await self.engine.dispose()

    async def _connect(self, *_: object, **__: object) -> "asyncpg.Connection[Any]":
        connection = await asyncpg.connect(
            self._url, timeout=_CONNECT_TIMEOUT_SECS, command_timeout=_COMMAND_TIMEOUT_SECS
        )
        await connection.execute(_SESSION_SETTINGS)
        return connection

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with outages_named():
            async with self._pool.acquire() as connection:
                yield connection

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection, connection.transaction():
            yield connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[AsyncSession]:
        """Reads that all see the same moment, each with a time limit."""
        with outages_named():
            async with AsyncSession(self._snapshots) as session:
                connection = await session.connection()
                # Filters differ too much in selectivity for one cached plan to suit them all.
                await connection.exec_driver_sql(
                    f"SELECT set_config('statement_timeout', '{READ_TIME_LIMIT_SECS}s', true),"
                    " set_config('plan_cache_mode', 'force_custom_plan', true)"
                )
                yield session

    @asynccontextmanager
    async def session(self) -> AsyncIterator[AsyncSession]:
        """A transaction for ordinary writes."""
        with outages_named():
            async with AsyncSession(self.engine, expire_on_commit=False) as session, session.begin():
                yield session

    async def check(self) -> None:
        """Raise unless Postgres answers and has the schema that this release uses."""
        async with self.connection() as connection:
            found = await connection.fetchval("SELECT version_num FROM alembic_version", timeout=3)
        if found != SCHEMA_REVISION:
            fix = "upgrade this service" if found and found > SCHEMA_REVISION else "run `runscore migrate`"
            raise StoreUnavailableError(
                f"the database has schema {found} and this release needs {SCHEMA_REVISION}; {fix}"
            )


@contextmanager
def outages_named() -> Iterator[None]:
    """Tell an outage, which is worth waiting out, from a fault in a statement, which is not."""
    try:
        yield
    except (OSError, exc.TimeoutError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        raise StoreUnavailableError(f"Postgres cannot be reached ({type(error).__name__})") from error
    except (asyncpg.PostgresError, exc.DBAPIError) as error:
        cause = error.orig if isinstance(error, exc.DBAPIError) else error
        state = getattr(cause, "sqlstate", None) or "08"
        if state == asyncpg.QueryCanceledError.sqlstate:
            raise QueryTooSlowError from error
        if state in _MISSING_SCHEMA_STATES:
            raise StoreUnavailableError(
                "the database's schema is out of date; run `runscore migrate`"
            ) from error
        if state.startswith(_OUTAGE_STATES):
            raise StoreUnavailableError(f"Postgres is unavailable ({cause})") from error
        raise


def _for_asyncpg(url: str) -> str:
    parts = urlsplit(url)
    options = [pair for pair in parse_qsl(parts.query) if not pair[0].startswith(_FOREIGN_OPTIONS)]
    return f"postgresql://{parts.netloc}{parts.path}?{urlencode(options, quote_via=quote)}"


async def _keep_settings(_: object) -> None:
    """Spares the pool's usual RESET, a round trip for each use."""


def _refuse_closed(connection: Any, *_: object) -> None:
    """After a restart of Postgres the pool reconnects, rather than failing a request for each connection."""
    if connection.driver_connection.is_closed():
        raise exc.DisconnectionError
