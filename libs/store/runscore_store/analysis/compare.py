"""Compares the scores of two sets of evaluations."""

import asyncio
from typing import Any

from sqlalchemy import CTE, Numeric, and_, cast, func, select
from sqlalchemy.dialects.postgresql import distinct_on
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.analysis import Comparison, PerSide
from runscore_domain import facets
from runscore_domain.filters import CompareQuery, EvaluationFilter
from runscore_domain.statistics import Evidence, Moments, compare_means
from runscore_store import slicing
from runscore_store.database import Database
from runscore_store.evaluations.tables import EvaluationRow, ScoreRow
from runscore_store.scope import Scope

# A few failures on one side should not cost the pairing.
_PAIRED_SHARE = 0.9


async def _newest_per_session(session: AsyncSession, scope: Scope, query: EvaluationFilter, name: str) -> CTE:
    pair, position = (
        (col(EvaluationRow.session_id), col(EvaluationRow.evaluator)),
        col(EvaluationRow.position),
    )
    matching = select(*pair, position, col(EvaluationRow.status)).where(
        *await slicing.evaluations(session, scope, query)
    )
    return matching.ext(distinct_on(*pair)).order_by(*pair, position.desc()).cte(name)


async def _scores(session: AsyncSession, scope: Scope, query: CompareQuery, side: CTE) -> Any:
    value = cast(col(ScoreRow.value), Numeric).label("value")
    unshadowed = await slicing.unshadowed(session, scope, query, side.c.evaluator, ScoreRow.key)
    return (
        select(side.c.session_id, col(ScoreRow.key), value)
        .where(col(ScoreRow.evaluation) == side.c.position, *unshadowed)
        .subquery()
    )


def _counts(side: CTE) -> Any:
    """Its sessions, and those of them that any evaluator failed on."""
    failed = func.bool_or(side.c.status != "done").label("failed")
    sessions = select(failed).group_by(side.c.session_id).subquery()
    return select(func.count(), func.count().filter(sessions.c.failed)).select_from(sessions)


def _moments(value: Any) -> list[Any]:
    return [func.count(value), func.avg(value), func.var_samp(value)]


async def compare(database: Database, scope: Scope, query: CompareQuery) -> Comparison:
    async with database.snapshot() as session:
        sides = [
            await _newest_per_session(session, scope, query.side(getattr(query, name)), name)
            for name in ("baseline", "candidate")
        ]
        connection = await session.connection()
        counts = [(await connection.execute(_counts(side))).one() for side in sides]
        old, new = [await _scores(session, scope, query, side) for side in sides]
        both = old.join(new, and_(old.c.session_id == new.c.session_id, old.c.key == new.c.key), full=True)
        key, change = func.coalesce(old.c.key, new.c.key), new.c.value - old.c.value
        values = old.c.value, new.c.value, change, new.c.value - change, old.c.value + change
        figures = select(key, *(figure for value in values for figure in _moments(value))).select_from(both)
        rows = (await connection.execute(figures.group_by(key).order_by(key))).all()
        lower_is_better = await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.lower_is_better)

    evidence = []
    for name, *figures_of_key in rows:
        baseline, candidate, differences, *shared = (
            Moments(*figures_of_key[at : at + 3]) for at in range(0, 15, 3)
        )
        if differences.size >= _PAIRED_SHARE * min(baseline.size, candidate.size) > 0:
            evidence.append(Evidence(name, shared[0], shared[1], differences))
        else:
            evidence.append(Evidence(name, baseline, candidate, None))
    # The first call imports SciPy, which takes a second.
    scores = await asyncio.to_thread(compare_means, evidence, lower_is_better)
    sessions, failed = (PerSide(baseline=one, candidate=other) for one, other in zip(*counts, strict=True))
    return Comparison(scores=scores, failed=failed, sessions=sessions)
