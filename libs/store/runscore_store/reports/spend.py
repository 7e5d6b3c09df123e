"""What the sessions of a slice cost, and how long they took."""

from sqlalchemy import func
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import Spend
from runscore_contracts.events import FAILED_WORDS
from runscore_store.database.fetching import fetch_row
from runscore_store.slicing.operators import median_and_p95
from runscore_store.slicing.selecting import select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import MEASURED, SessionRow

_UNSUCCESSFUL = [*FAILED_WORDS, "failure", "cancelled", "canceled", "aborted"]


async def load_spend(session: AsyncSession, slice: Slice) -> Spend:
    cost, has_ended = col(SessionRow.cost_usd), col(SessionRow.ended_at).is_not(None)
    went_well = has_ended & func.lower(func.coalesce(SessionRow.outcome, "")).not_in(_UNSUCCESSFUL)
    figures = select_sessions(
        slice,
        func.count().label("sessions"),
        func.count(cost).label("priced_sessions"),
        func.count().filter(col(SessionRow.unpriced_calls) > 0).label("unpriced_sessions"),
        func.coalesce(func.sum(SessionRow.unpriced_calls), 0).label("unpriced_calls"),
        func.sum(cost).label("cost_usd"),
        func.count(cost).filter(went_well).label("successes"),
        median_and_p95(MEASURED["run/duration_secs"]).filter(has_ended).label("middles"),
    )
    row = await fetch_row(session, figures)
    p50, p95 = row.middles or (None, None)
    per_success = row.cost_usd / row.successes if row.successes else None
    return Spend(**row._mapping, cost_per_success_usd=per_success, p50_secs=p50, p95_secs=p95)
