"""What the lists' cursors have in common."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import BigInteger, ColumnElement, func, literal, tuple_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.errors import BadQueryError
from runscore_store.scope import Scope
from runscore_store.sessions.tables import DeletedRowsRow

Row = TypeVar("Row")
Cursor = TypeVar("Cursor")


def page_of(
    rows: Sequence[Row], limit: int, cursor_of: Callable[[Row], Cursor]
) -> tuple[Sequence[Row], Cursor | None]:
    """`rows` was fetched with one more than `limit`, which tells whether another page follows."""
    return rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None


async def place_of(
    session: AsyncSession, scope: Scope, time: Any, key: Any, cursor: int
) -> tuple[datetime, int]:
    """Where the row that a cursor names stands in a list ordered by these two columns, or stood until deleted."""
    table = key.class_
    moment = await session.scalar(select(time).where(table.org_id == scope.org_id, key == cursor))
    if moment is None:
        index = func.array_position(DeletedRowsRow.ids, literal(cursor, BigInteger))
        moment = await session.scalar(
            select(col(DeletedRowsRow.times)[index]).where(
                DeletedRowsRow.org_id == scope.org_id,
                DeletedRowsRow.kind == table.__tablename__,
                DeletedRowsRow.lowest <= cursor,
                DeletedRowsRow.highest >= cursor,
                index.is_not(None),
            )
        )
    if moment is None:
        kind = table.__tablename__.removesuffix("s")
        raise BadQueryError(f"cursor: no such {kind}; pass the `next_cursor` of a page")
    return moment, cursor


class Part(NamedTuple):
    """Of a list that has the newest first: so many rows, after the one with this time and id."""

    most: int | None = None
    before: tuple[datetime, Any] | None = None
    is_backwards: bool = False
    """Up the list from that one."""

    def order(self, *keys: Any) -> list[Any]:
        return [key.asc() if self.is_backwards else key.desc() for key in keys]

    def conditions(self, *keys: Any) -> list[ColumnElement[bool]]:
        if self.before is None:
            return []
        return [tuple_(*keys) > self.before if self.is_backwards else tuple_(*keys) < self.before]


WHOLE = Part()
