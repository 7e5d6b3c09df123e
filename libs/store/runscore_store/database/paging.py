"""What the lists' cursors have in common."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, tuple_

Row = TypeVar("Row")
Cursor = TypeVar("Cursor")


def split_page(
    rows: Sequence[Row], limit: int, cursor_of: Callable[[Row], Cursor]
) -> tuple[Sequence[Row], Cursor | None]:
    """`rows` was fetched with one more than `limit`, which tells whether another page follows."""
    return rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None


class ListPart(NamedTuple):
    """A stretch of a newest-first list: at most `most` rows, after the row that has the time and id in `before`."""

    most: int | None = None
    before: tuple[datetime, Any] | None = None
    is_backwards: bool = False
    """The stretch goes up the list from that row, towards the newer rows."""

    def order_by_keys(self, *keys: Any) -> list[Any]:
        return [key.asc() if self.is_backwards else key.desc() for key in keys]

    def start_conditions(self, *keys: Any) -> list[ColumnElement[bool]]:
        if self.before is None:
            return []
        return [tuple_(*keys) > self.before if self.is_backwards else tuple_(*keys) < self.before]


WHOLE = ListPart()
