"""Runs a statement whose columns are not one table's rows."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Executable
from sqlmodel.ext.asyncio.session import AsyncSession


async def fetch_rows(session: AsyncSession, statement: Executable) -> Sequence[Any]:
    return (await (await session.connection()).execute(statement)).all()


async def fetch_row(session: AsyncSession, statement: Executable) -> Any:
    (row,) = await fetch_rows(session, statement)
    return row
