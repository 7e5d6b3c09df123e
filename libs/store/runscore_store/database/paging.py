"""What the lists' cursors have in common."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, tuple_

Row = TypeVar("Row")
Cursor = TypeVar("Cursor")


def page_of(
    rows: Sequence[Row], limit: int, cursor_of: Callable[[Row], Cursor]
) -> tuple[Sequence[Row], Cursor | None]:
    """`rows` was fetched with one more than `limit`, which tells whether another page follows."""
    return rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None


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
