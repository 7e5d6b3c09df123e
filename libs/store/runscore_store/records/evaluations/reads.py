"""Lists evaluations."""

from uuid import UUID

from sqlalchemy import func, tuple_
from sqlmodel import col, select

from runscore_contracts.evaluations import Evaluation, EvaluationPage
from runscore_contracts.queries.lists import EvaluationQuery
from runscore_domain.errors import UnknownSessionError
from runscore_store.database.connections import Database
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.records.cursors import load_cursor_position
from runscore_store.slicing.operators import list_index_condition
from runscore_store.slicing.selecting import result_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow


async def list_evaluations(database: Database, slice: Slice, query: EvaluationQuery) -> EvaluationPage:
    order = col(EvaluationRow.completed_at), col(EvaluationRow.position)
    where = result_conditions(slice)
    async with database.snapshot(slice.scope) as session:
        if query.cursor is not None:
            last = await load_cursor_position(session, slice.scope, *order, query.cursor)
            where.append(tuple_(*order) < last)
        newest = select(EvaluationRow).where(*where).order_by(*(key.desc() for key in order))
        found = await session.exec(newest.limit(query.limit + 1))
        rows, cursor = split_page(found.all(), query.limit, lambda row: row.position)
    evaluations = [Evaluation.model_validate(row, from_attributes=True) for row in rows]
    return EvaluationPage(evaluations=evaluations, next_cursor=cursor)


async def load_evaluation(database: Database, scope: Scope, evaluation_id: UUID) -> Evaluation:
    its_row = EvaluationRow.org_id == scope.org_id, EvaluationRow.evaluation_id == evaluation_id
    for row in await database.read_all(scope, select(EvaluationRow).where(*its_row)):
        return Evaluation.model_validate(row, from_attributes=True)
    # A result goes only with its session.
    raise UnknownSessionError


async def list_environments(database: Database, scope: Scope) -> list[str]:
    """Hops through the index from one name to the next, rather than reading every row."""
    lowest = select(func.min(EvaluationRow.environment).label("name")).where(
        EvaluationRow.org_id == scope.org_id, list_index_condition(EvaluationRow.started_at)
    )
    names = lowest.cte(recursive=True)
    following = lowest.where(EvaluationRow.environment > names.c.name).scalar_subquery()
    names = names.union_all(select(following).where(names.c.name.is_not(None)))
    return await database.read_all(scope, select(names.c.name).where(names.c.name.is_not(None)))


async def count_evaluations(database: Database, slice: Slice, most: int) -> int:
    found = select(EvaluationRow.position).where(*result_conditions(slice)).limit(most)
    return await database.read_one(slice.scope, select(func.count()).select_from(found.subquery()))
