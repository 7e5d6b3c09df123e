"""The runs of one side of a comparison, and their values."""

from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import CTE, ColumnElement, Select, and_, func, literal, or_, select, true, union_all
from sqlalchemy.dialects.postgresql import distinct_on
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.measures import OF_RUNS
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.reports.commonest import Commonest
from runscore_store.slicing.values import has_a_value, of_a_run
from runscore_store.tables.columns import Name
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.sessions import SessionRow

_KEPT = "session_id", "evaluator", "position", "completed_at", "status", "agent_id", "task_id"


@dataclass(frozen=True)
class Side:
    query: EvaluationFilter
    results: CTE
    """Each session's newest evaluation that matches, by each evaluator."""
    sessions: slicing.Conditions
    unshadowed: slicing.Conditions
    of_runs: list[str]
    """The measures that are read from the sessions."""

    @classmethod
    async def of(
        cls, session: AsyncSession, scope: Scope, query: EvaluationFilter, measures: list[str]
    ) -> Self:
        results = await _newest_per_session(session, scope, query)
        return cls(
            query,
            results,
            await slicing.behind(session, scope, query),
            await slicing.unshadowed(session, scope, query, results.c.evaluator, ScoreRow.key),
            await slicing.of_runs(session, scope, measures),
        )

    def values(self, keys: Commonest) -> Any:
        """A row for each run and measure. Only a run that has ended has all of its cost."""
        of_run = self.results.c.session_id, self.results.c.task_id, self.results.c.agent_id
        scores = select(col(ScoreRow.key), col(ScoreRow.value), *of_run).where(
            col(ScoreRow.evaluation) == self.results.c.position,
            *self.unshadowed,
            *keys.only(ScoreRow.key),
        )
        facts = (
            select(
                literal(key, Name), of_a_run(key), *(getattr(SessionRow, column.name) for column in of_run)
            ).where(
                *self.sessions,
                has_a_value(key),
                col(SessionRow.ended_at).is_not(None) if key in OF_RUNS else true(),
            )
            for key in self.of_runs
        )
        return union_all(scores, *facts).subquery().c

    def count_shared_with(self, other: Self) -> Select[int]:
        shared = select(self.results.c.session_id).intersect(select(other.results.c.session_id))
        return select(func.count()).select_from(shared.subquery())


async def _newest_per_session(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> CTE:
    where = await slicing.evaluations(session, scope, query.model_copy(update={"evaluator_version": []}))
    if query.evaluator_version:
        where.append(await _of_versions(session, scope, query, where))
    matching = select(*(getattr(EvaluationRow, column) for column in _KEPT)).where(*where)
    if query.latest_per_session or query.keeps_the_latest:
        return matching.where(col(EvaluationRow.is_latest) == true()).cte().prefix_with("NOT MATERIALIZED")
    pair = col(EvaluationRow.session_id), col(EvaluationRow.evaluator)
    return matching.ext(distinct_on(*pair)).order_by(*pair, col(EvaluationRow.position).desc()).cte()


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
