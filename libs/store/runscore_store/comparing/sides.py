"""The evaluations of one side of a comparison."""

from typing import Any

from sqlalchemy import CTE, ColumnElement, and_, func, or_, select
from sqlalchemy.dialects.postgresql import distinct_on
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.dimensions import DIMENSIONS
from runscore_domain.filters import EvaluationFilter
from runscore_store import slicing
from runscore_store.evaluations.tables import EvaluationRow
from runscore_store.scope import Scope

_KEPT = "session_id", "evaluator", "position", "status", "agent_id", "task_id"


async def newest_per_session(session: AsyncSession, scope: Scope, query: EvaluationFilter, name: str) -> CTE:
    where = await slicing.evaluations(session, scope, query.model_copy(update={"evaluator_version": []}))
    if query.evaluator_version:
        where.append(await _of_versions(session, scope, query, where))
    pair = col(EvaluationRow.session_id), col(EvaluationRow.evaluator)
    matching = select(*(getattr(EvaluationRow, column) for column in _KEPT)).where(*where)
    return matching.ext(distinct_on(*pair)).order_by(*pair, col(EvaluationRow.position).desc()).cte(name)


async def _of_versions(
    session: AsyncSession, scope: Scope, query: EvaluationFilter, others: slicing.Conditions
) -> ColumnElement[bool]:
    """A failure states no version. It belongs to the one that its evaluator answered with nearest to that time."""
    facet = DIMENSIONS["evaluator_version"].facet
    wanted = await slicing.resolve_names(session, scope, facet, query.evaluator_version)
    version, at = col(EvaluationRow.evaluator_version), col(EvaluationRow.completed_at)
    spans = (
        select(col(EvaluationRow.evaluator), version, func.min(at).label("first"), func.max(at).label("last"))
        .where(*others, col(EvaluationRow.status) == "done")
        .group_by(col(EvaluationRow.evaluator), version)
        .correlate(None)
        .cte()
        .prefix_with("MATERIALIZED")
    )
    distance = func.greatest(spans.c.first - at, at - spans.c.last, at - at)
    nearest: Any = (
        select(spans.c.evaluator_version)
        .where(spans.c.evaluator == EvaluationRow.evaluator)
        .order_by(distance, spans.c.first.desc())
        .limit(1)
        .correlate(EvaluationRow)
        .scalar_subquery()
    )
    failed_then = and_(
        col(EvaluationRow.status) != "done", version.is_(None), slicing.one_of(nearest, wanted)
    )
    return or_(slicing.one_of(version, wanted), failed_then)
