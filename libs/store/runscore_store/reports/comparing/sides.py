"""What two sides have in common."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import func, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row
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


class Overlap(NamedTuple):
    """Counts the sessions that have a result."""

    on_baseline: int
    on_candidate: int
    on_both: int


async def count_overlap(session: AsyncSession, sides: Sequence[Slice]) -> Overlap:
    session_id = col(EvaluationRow.session_id)
    old, new = (
        select(session_id).where(*result_conditions(by_any_result(side))).distinct().subquery()
        for side in sides
    )
    old_id, new_id = old.c.session_id, new.c.session_id
    counts = select(func.count(old_id), func.count(new_id), func.count().filter(old_id == new_id))
    return Overlap(*await fetch_row(session, counts.select_from(old.join(new, old_id == new_id, full=True))))


async def narrowed_to_runs_of_both_versions(
    database: Database, baseline: Slice, candidate: Slice
) -> list[Slice]:
    """Returns the sides of two versions. After a backfill of a part, only the runs that both scored are compared."""
    async with database.snapshot(baseline.scope) as session:
        *sizes, shared = await count_overlap(session, [baseline, candidate])
    if not 0 < _NEARLY_ALL * min(sizes) <= shared < max(sizes):
        return [baseline, candidate]
    return [
        baseline.with_filters(also_scored_by=candidate.filter.evaluator_version),
        candidate.with_filters(also_scored_by=baseline.filter.evaluator_version),
    ]
