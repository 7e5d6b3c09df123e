"""What two sides have in common."""

from collections.abc import Sequence

from sqlalchemy import func, intersect, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import Source, dimension_names_from
from runscore_store.database.connections import Database
from runscore_store.slicing.selecting import result_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow

_NEARLY_ALL = 0.9


def by_any_result(side: Slice) -> Slice:
    """Returns a slice with the same sessions, which is quicker to count. Its results are not the side's.

    A session that has a result of a version has a newest one, so only a test of that result needs it to be found.
    """
    wanted = side.filter
    tests = (
        wanted.status,
        wanted.category,
        side.wanted_score_ranges,
        wanted.with_value,
        wanted.with_measure,
        wanted.without,
    )
    return side if side.counts_only_the_latest or any(tests) else side.with_filters(evaluated="any")


async def count_shared_sessions(session: AsyncSession, slices: Sequence[Slice]) -> int:
    """Counts the sessions that have a result in each of the slices."""
    for name in dimension_names_from(Source.SESSION):
        # A session has only one release, for example, so two releases share none.
        asked = [set(values) for one in slices if (values := getattr(one.filter, name))]
        if asked and not set.intersection(*asked):
            return 0
    each = [
        select(col(EvaluationRow.session_id)).where(*result_conditions(by_any_result(one))) for one in slices
    ]
    shared = intersect(*each) if len(each) > 1 else each[0].distinct()
    return await session.scalar(select(func.count()).select_from(shared.subquery())) or 0


async def narrowed_to_runs_of_both_versions(
    database: Database, baseline: Slice, candidate: Slice
) -> list[Slice]:
    """Returns the sides of two versions. After a backfill of a part, only the runs that both scored are compared."""
    async with database.snapshot(baseline.scope) as session:
        if not (shared := await count_shared_sessions(session, [baseline, candidate])):
            return [baseline, candidate]
        fewer, more = sorted([await count_shared_sessions(session, [side]) for side in (baseline, candidate)])
    if not _NEARLY_ALL * fewer <= shared < more:
        return [baseline, candidate]
    return [
        baseline.with_filters(also_scored_by=candidate.filter.evaluator_version),
        candidate.with_filters(also_scored_by=baseline.filter.evaluator_version),
    ]
