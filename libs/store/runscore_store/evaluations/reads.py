"""Lists evaluations."""

from datetime import datetime

from sqlalchemy import ColumnElement, exists, func, true, tuple_
from sqlalchemy.orm import Mapped, aliased
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.api import Evaluation, EvaluationPage
from runscore_domain.filters import EvaluationFilter, EvaluationQuery, ScoreRange, parse_score_ranges
from runscore_store.database import Database
from runscore_store.slicing import BadQueryError, Conditions, name_conditions, page_of
from runscore_store.tables import EvaluationRow, ScoreRow


def time_column(query: EvaluationFilter) -> Mapped[datetime]:
    return col(EvaluationRow.started_at if query.time_field == "started_at" else EvaluationRow.completed_at)


async def conditions(session: AsyncSession, query: EvaluationFilter) -> Conditions:
    found = await name_conditions(
        session, EvaluationRow, query, "session_id", "agent_id", "environment", "release", "evaluator_version"
    )
    if query.status:
        found.append(col(EvaluationRow.status).in_(query.status))
    if query.latest_per_session:
        found.append(col(EvaluationRow.is_latest) == true())
    if query.ts_from:
        found.append(time_column(query) >= query.ts_from)
    if query.ts_to:
        found.append(time_column(query) <= query.ts_to)
    return found + [_has_score(wanted) for wanted in parse_score_ranges(query.score_filters)]


def _has_score(wanted: ScoreRange) -> ColumnElement[bool]:
    score = aliased(ScoreRow)
    return exists().where(
        col(score.evaluation) == EvaluationRow.position,
        col(score.key) == wanted.key,
        col(score.value).between(wanted.low, wanted.high),
    )


async def page(database: Database, query: EvaluationQuery) -> EvaluationPage:
    order = col(EvaluationRow.completed_at), col(EvaluationRow.position)
    async with database.snapshot() as session:
        where = await conditions(session, query)
        if query.cursor is not None:
            last = await session.get(EvaluationRow, query.cursor)
            if last is None:
                raise BadQueryError("cursor: no such evaluation; pass the `next_cursor` of a page")
            where.append(tuple_(*order) < (last.completed_at, last.position))
        found = await session.exec(
            select(EvaluationRow)
            .where(*where)
            .order_by(*(key.desc() for key in order))
            .limit(query.limit + 1)
        )
        rows, cursor = page_of(found.all(), query.limit, lambda row: row.position)
    evaluations = [Evaluation.model_validate(row, from_attributes=True) for row in rows]
    return EvaluationPage(evaluations=evaluations, next_cursor=cursor)


async def environments(database: Database) -> list[str]:
    """Hops through the index from one name to the next, rather than reading every row."""
    lowest = select(func.min(EvaluationRow.environment).label("name"))
    names = lowest.cte(recursive=True)
    following = lowest.where(EvaluationRow.environment > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    async with database.snapshot() as session:
        return list(await session.exec(select(names.c.name).where(names.c.name.is_not(None))))
