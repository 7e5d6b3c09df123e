"""What the sessions of a slice cost, and how long they took."""

from sqlalchemy import Double, func, select
from sqlalchemy.dialects.postgresql import ARRAY, array
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import Spend
from runscore_contracts.events import FAILED_WORDS
from runscore_contracts.queries.filters import SessionFilter
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.slicing.measured import Runs
from runscore_store.slicing.values import of_a_run
from runscore_store.tables.sessions import SessionRow

_UNSUCCESSFUL = [*FAILED_WORDS, "failure", "cancelled", "canceled", "aborted"]


async def of_slice(database: Database, scope: Scope, query: SessionFilter) -> Spend:
    async with database.snapshot(scope) as session:
        return await of_sessions(session, (await Runs.of(session, scope, query)).where)


async def of_sessions(session: AsyncSession, where: slicing.Conditions) -> Spend:
    cost, has_ended = col(SessionRow.cost_usd), col(SessionRow.ended_at).is_not(None)
    went_well = has_ended & func.lower(func.coalesce(SessionRow.outcome, "")).not_in(_UNSUCCESSFUL)
    middles = func.percentile_cont(array([0.5, 0.95], type_=Double), type_=ARRAY(Double))
    figures = select(
        func.count().label("sessions"),
        func.count(cost).label("priced_sessions"),
        func.count().filter(col(SessionRow.unpriced_calls) > 0).label("unpriced_sessions"),
        func.coalesce(func.sum(SessionRow.unpriced_calls), 0).label("unpriced_calls"),
        func.sum(cost).label("cost_usd"),
        func.count(cost).filter(went_well).label("successes"),
        middles.within_group(of_a_run("run/duration_secs")).filter(has_ended).label("middles"),
    )
    row = (await (await session.connection()).execute(figures.where(*where))).one()
    p50, p95 = row.middles or (None, None)
    per_success = row.cost_usd / row.successes if row.successes else None
    return Spend(**row._mapping, cost_per_success_usd=per_success, p50_secs=p50, p95_secs=p95)
