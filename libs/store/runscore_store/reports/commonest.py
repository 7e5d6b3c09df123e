"""Finds a slice's commonest scores."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import func, select, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_domain import facets
from runscore_store.database.fetching import fetch_rows
from runscore_store.slicing.counting import counted_result_conditions
from runscore_store.slicing.operators import Conditions, list_index_condition, one_of
from runscore_store.slicing.selecting import result_conditions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.sessions import SessionRow

_ENOUGH_RESULTS = 500
_MOST_USUAL = 4


class KeysInView(NamedTuple):
    """Keeps a report to so many scores, where an evaluator makes up keys without end."""

    keys: list[str] | None = None
    """None stands for every key."""
    left_out: int = 0

    def conditions_on(self, key: Any) -> Conditions:
        return [] if self.keys is None else [one_of(key, self.keys)]


async def load_keys_in_view(
    session: AsyncSession, slices: list[Slice], asked_for: Collection[str] = ()
) -> KeysInView:
    """Keeps the keys that were asked for, and then the commonest."""
    known = select(col(FacetRow.value)).filter_by(org_id=slices[0].scope.org_id)
    known = known.where(col(FacetRow.kind).in_([facets.SCORE_KEY, facets.CATEGORY_KEY]))
    if await session.scalar(known.offset(MAX_SCORE_KEYS).limit(1)) is None:
        return KeysInView()
    each = (
        select(col(table.key)).join(EvaluationRow).where(*result_conditions(slice))
        for slice in slices
        for table in (ScoreRow, CategoryRow)
    )
    (key,) = union_all(*each).subquery().c
    counted = select(key, func.count().over()).group_by(key)
    ranked = counted.order_by(~key.in_(asked_for), func.count().desc(), key)
    rows = await fetch_rows(session, ranked.limit(MAX_SCORE_KEYS))
    left_out = rows[0][1] - len(rows) if rows else 0
    return KeysInView([row[0] for row in rows], left_out) if left_out else KeysInView()


async def load_usual_scores(session: AsyncSession, slice: Slice) -> list[str]:
    """Returns the names of the commonest few scores of the slice's newest scored sessions."""
    result, start = EvaluationRow, col(SessionRow.started_at)
    is_its_own = col(result.session_id) == SessionRow.session_id, col(result.org_id) == slice.scope.org_id
    results = select_sessions(slice, result.position).where(*is_its_own, list_index_condition(start))
    newest = results.where(*counted_result_conditions(slice, result)).order_by(start.desc())
    keys = select(col(ScoreRow.key)).where(col(ScoreRow.evaluation).in_(newest.limit(_ENOUGH_RESULTS)))
    commonest = keys.group_by(ScoreRow.key).order_by(func.count().desc(), ScoreRow.key).limit(_MOST_USUAL)
    return [key for (key,) in await fetch_rows(session, commonest)]
