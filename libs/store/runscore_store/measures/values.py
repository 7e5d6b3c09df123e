"""A session's value of a measure, as SQL."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Double, case, cast, func, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain import facets
from runscore_domain.errors import BadQueryError
from runscore_domain.measures import OF_RUNS
from runscore_store.facets.tables import FacetRow
from runscore_store.scope import Scope
from runscore_store.sessions.tables import SessionRow

_ENDED_OR_LAST = func.coalesce(SessionRow.ended_at, SessionRow.last_event_at)
_FACTS: dict[str, Any] = {
    "run/cost_usd": SessionRow.cost_usd,
    "run/duration_secs": func.date_part("epoch", _ENDED_OR_LAST - SessionRow.started_at),
    "run/input_tokens": SessionRow.input_tokens,
    "run/output_tokens": SessionRow.output_tokens,
    "run/tool_calls": case(
        (col(SessionRow.has_profile), func.greatest(SessionRow.tool_uses, SessionRow.tool_results))
    ),
    "run/errors": SessionRow.error_count,
}
OF_A_RUN: dict[str, ColumnElement[Any]] = {name: cast(_FACTS[name], Double) for name in OF_RUNS}


async def check_measures(session: AsyncSession, scope: Scope, names: Collection[str], field: str) -> None:
    known = select(col(FacetRow.value)).where(
        col(FacetRow.org_id) == scope.org_id,
        col(FacetRow.kind) == facets.SCORE_KEY,
        col(FacetRow.value).in_(names),
    )
    if unknown := set(names) - set(OF_RUNS) - set(await (await session.connection()).scalars(known)):
        raise BadQueryError(
            f"{field}: no session has a number for {min(unknown)[:100]}; a text score is a `by`, as score:KEY"
        )
