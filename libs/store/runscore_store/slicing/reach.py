"""Which sessions an evaluator scores, and which evaluators a list is about."""

from collections.abc import Mapping, Sequence

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    and_,
    false,
    func,
    literal_column,
    true,
)
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import split_commas
from runscore_domain.errors import BadQueryError
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.slicing import states
from runscore_store.slicing.dimensions import has_value
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.sessions import SessionRow

_PLACE_IN_SAMPLES = literal_column(
    "('x' || left(encode(sha256(convert_to(sessions.session_id, 'UTF8')), 'hex'), 8))::bit(32)::bigint",
    BigInteger,
)


def within(
    filters: Mapping[str, list[str]], sample_rate: float
) -> tuple[ColumnElement[bool], ColumnElement[bool]]:
    """Whether a session is within an evaluator's filters, and its sample. A smaller sample lies within a larger."""
    matches = [has_value(SessionRow, name, values) for name, values in filters.items()]
    in_filters = func.coalesce(and_(*matches), false()) if matches else true()
    return in_filters, true() if sample_rate >= 1 else round(sample_rate * 2**32) > _PLACE_IN_SAMPLES


def reach_of(evaluator: EvaluatorRow) -> states.Reach:
    return states.Reach(evaluator, *within(evaluator.filters, evaluator.sample_rate))


def awaits(evaluator: EvaluatorRow) -> ColumnElement[bool]:
    """Whether a session is within its filters and its sample, and has no result from it."""
    has_result = states.its_row(EvaluationRow, evaluator.lane).where(col(EvaluationRow.is_latest))
    return and_(*within(evaluator.filters, evaluator.sample_rate), ~has_result)


def in_view(evaluators: Sequence[EvaluatorRow], named: list[str]) -> list[EvaluatorRow]:
    """Those that a session's state is about. One that is off counts only if it is named, or all are."""
    if named:
        return [one for one in evaluators if one.name in split_commas(named)]
    return [one for one in evaluators if one.endpoint] or list(evaluators)


async def check_evaluators(
    session: AsyncSession, scope: Scope, named: list[str], evaluators: Sequence[EvaluatorRow]
) -> None:
    unknown = set(split_commas(named)) - {one.name for one in evaluators}
    if unknown and (unknown := unknown - set((await of_results(session, scope)).evaluators)):
        raise BadQueryError(f"evaluator: none has the name {min(unknown)[:100]}, or has had")
