"""What two sides have in common."""

from collections.abc import Sequence

from sqlalchemy import func, intersect, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_store.database.connections import Database
from runscore_store.slicing.selecting import count_sessions, result_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow

_NEARLY_ALL = 0.9


async def count_shared_sessions(session: AsyncSession, slices: Sequence[Slice]) -> int:
    """Counts the sessions that have a result in each of the slices."""
    each = [select(col(EvaluationRow.session_id)).where(*result_conditions(slice)) for slice in slices]
    return await session.scalar(select(func.count()).select_from(intersect(*each).subquery())) or 0


async def narrowed_to_runs_of_both_versions(
    database: Database, baseline: Slice, candidate: Slice
) -> list[Slice]:
    """Returns the sides of two versions. After a backfill of a part, only the runs that both scored are compared."""
    async with database.snapshot(baseline.scope) as session:
        shared = await count_shared_sessions(session, [baseline, candidate])
        fewer, more = sorted([await count_sessions(session, side) for side in (baseline, candidate)])
    if not 0 < _NEARLY_ALL * fewer <= shared < more:
        return [baseline, candidate]
    return [
        baseline.with_filters(also_scored_by=candidate.filter.evaluator_version),
        candidate.with_filters(also_scored_by=baseline.filter.evaluator_version),
    ]
