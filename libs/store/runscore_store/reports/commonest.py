"""Keeps a statistic to a slice's commonest scores, where an evaluator makes up keys without end."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import func, select, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_domain import facets
from runscore_store.database.scope import Scope
from runscore_store.slicing import Conditions, one_of
from runscore_store.tables.evaluations import CategoryRow, ScoreRow
from runscore_store.tables.facets import FacetRow


class Commonest(NamedTuple):
    keys: list[str] | None = None
    """None for every key."""
    left_out: int = 0

    def only(self, key: Any) -> Conditions:
        return [] if self.keys is None else [one_of(key, self.keys)]


async def commonest(
    session: AsyncSession, scope: Scope, positions: Any, asked_for: Collection[str] = ()
) -> Commonest:
    """`positions` selects the evaluations. The keys that were asked for come first."""
    connection = await session.connection()
    known = select(col(FacetRow.value)).where(
        col(FacetRow.org_id) == scope.org_id, col(FacetRow.kind).in_([facets.SCORE_KEY, facets.CATEGORY_KEY])
    )
    if await connection.scalar(known.offset(MAX_SCORE_KEYS).limit(1)) is None:
        return Commonest()
    each = (
        select(col(table.key)).where(col(table.evaluation).in_(positions))
        for table in (ScoreRow, CategoryRow)
    )
    (key,) = union_all(*each).subquery().c
    ranked = (
        select(key, func.count().over()).group_by(key).order_by(~key.in_(asked_for), func.count().desc(), key)
    )
    rows = (await connection.execute(ranked.limit(MAX_SCORE_KEYS))).all()
    left_out = rows[0][1] - len(rows) if rows else 0
    return Commonest([row[0] for row in rows], left_out) if left_out else Commonest()
