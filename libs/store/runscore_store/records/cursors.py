"""Finds where a cursor stands in a list of events or evaluations."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, func, literal
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.errors import BadQueryError
from runscore_store.database.scope import Scope
from runscore_store.tables.sessions import DeletedRowsRow


async def load_cursor_position(
    session: AsyncSession, scope: Scope, time: Any, key: Any, cursor: int
) -> tuple[datetime, int]:
    """Where the row that a cursor names stands in a list ordered by these two columns, or stood until deleted."""
    table = key.class_
    moment = await session.scalar(select(time).where(table.org_id == scope.org_id, key == cursor))
    if moment is None:
        index = func.array_position(DeletedRowsRow.ids, literal(cursor, BigInteger))
        its_table = DeletedRowsRow.org_id == scope.org_id, DeletedRowsRow.kind == table.__tablename__
        has_it = DeletedRowsRow.lowest <= cursor, DeletedRowsRow.highest >= cursor, index.is_not(None)
        moment = await session.scalar(select(col(DeletedRowsRow.times)[index]).where(*its_table, *has_it))
    if moment is None:
        kind = table.__tablename__.removesuffix("s")
        raise BadQueryError(f"cursor: no such {kind}; pass the `next_cursor` of a page")
    return moment, cursor
