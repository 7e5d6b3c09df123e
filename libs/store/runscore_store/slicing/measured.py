"""The sessions of a slice, each with its values of some measures."""

from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Select, and_, func, literal_column, select, text, true
from sqlalchemy.orm import aliased
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts import measures
from runscore_contracts.queries.filters import SessionFilter
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.records.evaluators import reads as evaluator_reads
from runscore_store.records.facets.names import of_results
from runscore_store.slicing.values import of_a_run
from runscore_store.tables.columns import SINCE_1970, listed
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.tables.sessions import SessionRow

_ENOUGH_RESULTS = 500
_MOST_USUAL = 4


@dataclass
class Runs:
    """A statement that is being built."""

    session: AsyncSession
    scope: Scope
    query: SessionFilter
    where: slicing.Conditions
    tables: Any = SessionRow.__table__  # type: ignore[attr-defined]
    results: dict[str, Any] = field(default_factory=dict)

    @classmethod
    async def of(cls, session: AsyncSession, scope: Scope, query: SessionFilter) -> Self:
        evaluators = await evaluator_reads.in_snapshot(session, scope)
        return cls(session, scope, query, await slicing.sessions(session, scope, query, evaluators))

    async def evaluator_of(self, key: str) -> str:
        return measures.evaluator_of(key, (await of_results(self.session, self.scope)).defaults_keys)

    def result_of(self, evaluator: str) -> Any:
        """Its latest. The times let Postgres read a week's results together, and not look each one up."""
        if evaluator not in self.results:
            self.results[evaluator] = result = aliased(EvaluationRow)
            bounds = slicing.between(col(result.started_at), self.query.ts_from, self.query.ts_to)
            its_own = and_(
                col(result.session_id) == SessionRow.session_id,
                col(result.org_id) == self.scope.org_id,
                col(result.evaluator) == evaluator,
                col(result.is_latest) == true(),
                *bounds,
                *([col(result.started_at) >= literal_column(SINCE_1970)] if bounds else []),
            )
            self.tables = self.tables.outerjoin(result, its_own)
        return self.results[evaluator]

    async def measure(self, name: str) -> Any:
        if await slicing.of_runs(self.session, self.scope, [name]):
            return of_a_run(name)
        return await self._value_in(aliased(ScoreRow), name)

    async def category(self, key: str) -> Any:
        return await self._value_in(aliased(CategoryRow), key)

    async def _value_in(self, table: Any, key: str) -> Any:
        result = self.result_of(await self.evaluator_of(key))
        self.tables = self.tables.outerjoin(
            table, and_(table.evaluation == result.position, table.key == key)
        )
        return table.value

    async def usual_scores(self) -> list[str]:
        """Those of its newest sessions that have been scored, the commonest first."""
        is_scored = (
            col(EvaluationRow.session_id) == SessionRow.session_id,
            col(EvaluationRow.org_id) == self.scope.org_id,
            col(EvaluationRow.is_latest),
        )
        newest = (
            select(col(EvaluationRow.position))
            .where(*self.where, *is_scored, text(listed("sessions.started_at")))
            .order_by(col(SessionRow.started_at).desc())
            .limit(_ENOUGH_RESULTS)
        )
        keys = select(col(ScoreRow.key)).where(col(ScoreRow.evaluation).in_(newest)).group_by(ScoreRow.key)
        commonest = keys.order_by(func.count().desc(), ScoreRow.key).limit(_MOST_USUAL)
        return list(await (await self.session.connection()).scalars(commonest))

    def select(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(*columns).select_from(self.tables).where(*self.where)
