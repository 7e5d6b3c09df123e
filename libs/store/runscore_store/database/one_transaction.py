"""Makes one transaction of the work of several store functions, such as a change and its entry in the record."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from sqlalchemy import text
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope


class OneTransaction(Database):
    """Stands in for the database. Whatever is asked of it runs on one connection, at that connection's pace."""

    def __init__(self, session: AsyncSession, held: Connection) -> None:
        self._session = session
        self.held = held

    @asynccontextmanager
    async def session(self, pace: Pace = Pace.READ) -> AsyncIterator[AsyncSession]:
        yield self._session
        await self._session.flush()
        # The next function may change these rows with plain SQL, and must then read them afresh.
        self._session.expunge_all()

    @asynccontextmanager
    async def snapshot(self, scope: Scope | None = None) -> AsyncIterator[AsyncSession]:
        async with self.session() as session:
            yield session

    @asynccontextmanager
    async def connection(
        self, pace: Pace = Pace.QUICK, scope: Scope | None = None
    ) -> AsyncIterator[Connection]:
        yield self.held

    @asynccontextmanager
    async def transaction(
        self, pace: Pace = Pace.QUICK, scope: Scope | None = None, *, may_be_lost: bool = False
    ) -> AsyncIterator[Connection]:
        yield self.held


@asynccontextmanager
async def one_transaction(database: Database, pace: Pace = Pace.READ) -> AsyncIterator[OneTransaction]:
    async with database.session(pace) as session:
        connection = await session.connection()
        # SQLAlchemy begins the transaction only with its own first statement.
        await connection.execute(text("SELECT"))
        held = cast(Connection, (await connection.get_raw_connection()).driver_connection)
        yield OneTransaction(session, held)
