"""Conditions on names and times, which every list has."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Text,
    and_,
    any_,
    bindparam,
    func,
    literal_column,
)
from sqlalchemy.orm import Mapped
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import split_commas
from runscore_contracts.queries.syntax import is_pair
from runscore_store.database.scope import Scope
from runscore_store.tables.columns import INDEXED_CHARACTERS, listed
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.sessions import SessionRow

Conditions = list[ColumnElement[bool]]


def one_of(column: Any, names: list[str]) -> ColumnElement[bool]:
    # Only plain equality lets Postgres take the order of a page from an index.
    wanted = names[0] if len(names) == 1 else any_(bindparam(None, names, ARRAY(Text)))
    condition: ColumnElement[bool] = column == wanted
    return condition


def one_of_unbounded(column: Any, names: list[str]) -> ColumnElement[bool]:
    """For a column whose index holds only the start of each value."""
    start = func.left(column, literal_column(str(INDEXED_CHARACTERS)))
    by_index = one_of(start, [name[:INDEXED_CHARACTERS] for name in names])
    is_exact = all(len(name) < INDEXED_CHARACTERS for name in names)
    return by_index if is_exact else and_(by_index, one_of(column, names))


async def resolve_names(session: AsyncSession, scope: Scope, kind: str, given: list[str]) -> list[str]:
    """Splits comma-separated values, except those that are the name of something as they stand."""
    doubtful = [value for value in given if split_commas([value]) != [value]]
    if not doubtful:
        return given
    if kind == "session_id":
        known = select(SessionRow.session_id).where(
            SessionRow.org_id == scope.org_id, col(SessionRow.session_id).in_(doubtful)
        )
    else:
        known = select(FacetRow.value).where(
            FacetRow.org_id == scope.org_id, FacetRow.kind == kind, col(FacetRow.value).in_(doubtful)
        )
    whole = set(await session.exec(known))
    if kind == "tag":
        whole.update(value for value in doubtful if not all(map(is_pair, split_commas([value]))))
    return [*whole, *split_commas([value for value in given if value not in whole])]


def is_listed(time: str) -> ColumnElement[bool]:
    return literal_column(f"({listed(time)})")


def between(time: Mapped[datetime], start: datetime | None, end: datetime | None) -> Conditions:
    found = []
    if start:
        found.append(time >= start)
    if end:
        found.append(time <= end)
    return found


async def by_name(session: AsyncSession, scope: Scope, table: Any, query: object, *fields: str) -> Conditions:
    """One condition for each of `fields` that `query` sets; `table` has columns of the same names."""
    return [
        one_of(getattr(table, field), await resolve_names(session, scope, field, given))
        for field in fields
        if (given := getattr(query, field))
    ]
