"""The conditions and the paging that the lists have in common."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import ARRAY, ColumnElement, Text, any_, bindparam
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.filters import split_commas
from runscore_store.facets.names import Facet
from runscore_store.tables import FacetRow, SessionRow

Row = TypeVar("Row")
Cursor = TypeVar("Cursor")
Conditions = list[ColumnElement[bool]]


class BadQueryError(ValueError):
    """A well-formed query that cannot be answered as asked."""


async def resolve_names(session: AsyncSession, kind: str, given: list[str]) -> list[str]:
    """Split comma-separated values, except those that are the name of something as they stand."""
    doubtful = [value for value in given if split_commas([value]) != [value]]
    if not doubtful:
        return given
    if kind == "session_id":
        known = select(SessionRow.session_id).where(col(SessionRow.session_id).in_(doubtful))
    else:
        known = select(FacetRow.value).where(FacetRow.kind == Facet(kind), col(FacetRow.value).in_(doubtful))
    whole = set(await session.exec(known))
    return [*whole, *split_commas([value for value in given if value not in whole])]


async def name_conditions(session: AsyncSession, table: Any, query: object, *fields: str) -> Conditions:
    """One condition for each of `fields` that `query` sets; `table` has columns of the same names."""
    return [
        one_of(getattr(table, field), await resolve_names(session, field, given))
        for field in fields
        if (given := getattr(query, field))
    ]


def one_of(column: Any, names: list[str]) -> ColumnElement[bool]:
    # Only plain equality lets Postgres take the order of a page from an index.
    wanted = names[0] if len(names) == 1 else any_(bindparam(None, names, ARRAY(Text)))
    condition: ColumnElement[bool] = column == wanted
    return condition


def page_of(
    rows: Sequence[Row], limit: int, cursor_of: Callable[[Row], Cursor]
) -> tuple[Sequence[Row], Cursor | None]:
    """`rows` was fetched with one more than `limit`, which tells whether another page follows."""
    return rows[:limit], cursor_of(rows[limit - 1]) if len(rows) > limit else None
