"""The measure that a list of sessions is sorted by, in the forms that its index can answer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Double, cast, exists, false, literal, null, true
from sqlalchemy.orm import aliased
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts import measures
from runscore_contracts.measures import OF_RUNS
from runscore_contracts.queries.lists import SortedSessions
from runscore_contracts.queries.syntax import parse_score_ranges
from runscore_contracts.states import EvaluationState
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.slicing.values import check_measures, has_a_value, of_a_run
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.sessions import SessionRow


class Ranked(NamedTuple):
    """A rank is the value, negated for highest first. It is infinite for a session that has none."""

    value: Any
    sign: int
    has_one: slicing.Conditions
    """They also join `value` to the session."""
    has_none: ColumnElement[bool]
    indexed: slicing.Conditions | None
    """They find the values in their index, if they have one."""

    @property
    def rank(self) -> Any:
        return self.value * literal(self.sign, Double)

    def at(self, rank: float) -> slicing.Conditions:
        if math.isinf(rank):
            return [self.has_none if rank > 0 else false()]
        return [*self.has_one, self.value == self.sign * rank]

    def between(self, one: float, other: float) -> slicing.Conditions:
        return [*self.has_one, *self._within(one, other)]

    def _within(self, *ranks: float) -> slicing.Conditions:
        low, high = sorted(self.sign * rank for rank in ranks)
        return [self.value > low, self.value < high]

    async def rank_past(self, session: AsyncSession, start: float, end: float, entries: int | None) -> float:
        """The rank so many entries from `start`, in any slice; or `end`."""
        if self.indexed is None or entries is None:
            return end
        order = self.value if self.sign * end > 0 else self.value.desc()
        listed = select(self.value).where(*self.indexed, *self._within(start, end)).order_by(order)
        value: float | None = await session.scalar(listed.offset(entries).limit(1))
        return end if value is None else self.sign * value


async def ranked(
    session: AsyncSession, scope: Scope, query: SortedSessions, evaluators: Sequence[EvaluatorRow]
) -> Ranked:
    assert query.sort
    name = query.sort.removeprefix("-")
    sign = 1 if name == query.sort else -1
    await check_measures(session, scope, [name], "sort")
    if await slicing.of_runs(session, scope, [name]):
        value, ours = of_a_run(name), [col(SessionRow.org_id) == scope.org_id]
        has_one = [*ours, has_a_value(name)]
        indexed = [*ours, slicing.is_listed("sessions.started_at")] if name in OF_RUNS else None
        return Ranked(
            value, sign, has_one, ~has_a_value(name), indexed and [*indexed, *_asked(value, name, query)]
        )

    result, score = aliased(EvaluationRow), aliased(ScoreRow)
    evaluator = measures.evaluator_of(name, (await of_results(session, scope)).defaults_keys)
    is_named = slicing.one_of_unbounded(score.key, [name])
    has_one = [
        col(result.session_id) == SessionRow.session_id,
        col(result.org_id) == scope.org_id,
        col(result.evaluator) == evaluator,
        col(result.is_latest) == true(),
        col(score.evaluation) == result.position,
        is_named,
    ]
    has_none = ~exists().where(*has_one).correlate(SessionRow)
    in_view = [one.name for one in slicing.in_view(evaluators, query.evaluator)]
    if query.evaluated == "not_yet" and in_view == [evaluator]:
        # No session of the slice has the score.
        return Ranked(cast(null(), Double), sign, [false()], has_none, None)
    if _is_mostly_unscored(query):
        # As a value, it is asked of each session of the slice, where a join could start from all the scores.
        value = select(score.value).where(*has_one).correlate(SessionRow).limit(1).scalar_subquery()
        return Ranked(value, sign, [], has_none, None)
    # Otherwise the slice's range may be of another result than the one that is sorted by.
    asked = [] if query.evaluated == "any" or query.evaluator else _asked(col(score.value), name, query)
    return Ranked(col(score.value), sign, [*has_one, *asked], has_none, [is_named, *asked])


def _is_mostly_unscored(query: SortedSessions) -> bool:
    awaits_one = query.evaluation_state and EvaluationState.EVALUATED not in query.evaluation_state
    return bool(query.is_of_failures or awaits_one or query.evaluated == "not_yet")


def _asked(value: Any, name: str, query: SortedSessions) -> slicing.Conditions:
    """The slice's own range of the measure, so that no step is spent outside it."""
    return [
        value.between(low, high) for key, low, high in parse_score_ranges(query.score_filters) if key == name
    ]
