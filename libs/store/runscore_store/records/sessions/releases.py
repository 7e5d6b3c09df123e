"""When releases were first seen. Their names say nothing of their order."""

from datetime import datetime

from sqlalchemy import func
from sqlmodel import col, select

from runscore_contracts.queries.filters import SessionFilter
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.facets import FacetRow
from runscore_store.tables.sessions import SessionRow


async def first_seen(
    database: Database, scope: Scope, among: SessionFilter, most: int
) -> dict[str, datetime]:
    """The start of the first session of each of the newest releases, oldest first."""
    async with database.snapshot(scope) as session:
        its_own = col(SessionRow.release) == FacetRow.value
        first = (
            select(func.min(SessionRow.started_at).label("at"))
            .where(its_own, *await slicing.sessions(session, scope, among, []))
            .lateral()
        )
        newest = select(FacetRow.value, first.c.at).join(first, first.c.at.is_not(None))
        rows = await session.exec(
            newest.where(FacetRow.org_id == scope.org_id, FacetRow.kind == "release")
            .order_by(first.c.at.desc(), col(FacetRow.value).desc())
            .limit(most)
        )
        return dict(reversed(rows.all()))
