"""What a dashboard shows beyond the aggregate, over the same evaluations."""

from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, case, cast, func, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.queries.filters import EvaluationFilter
from runscore_contracts.states import BucketUnit
from runscore_domain import buckets
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

LISTED_TOOLS = 8


class ToolUse(NamedTuple):
    name: str | None
    ok: int
    failed: int
    sessions: int
    failed_sessions: int


async def _sessions_behind(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Select[Any]:
    return select(col(EvaluationRow.session_id)).where(*await slicing.evaluations(session, scope, query))


async def tool_use(database: Database, scope: Scope, query: EvaluationFilter) -> list[ToolUse]:
    """The results of each tool, busiest first."""
    name, failed, session_id = col(EventRow.tool_name), col(EventRow.is_error), col(EventRow.session_id)
    async with database.snapshot(scope) as session:
        connection, behind = await session.connection(), await _sessions_behind(session, scope, query)
        # No event comes before its session's start.
        since = query.ts_from if query.time_field == "started_at" else None
        results = (
            select(
                name.label("name"), case((failed, session_id)).label("failed_in"), func.count().label("size")
            )
            .where(col(EventRow.org_id) == scope.org_id, col(EventRow.event_type) == "tool_result")
            .where(
                session_id.in_(behind),
                slicing.is_listed("events.ts"),
                *slicing.between(col(EventRow.ts), since, None),
            )
            .group_by("name", "failed_in")
            .subquery()
        )
        tool, failed_in, size = results.c
        ok, errors = (
            cast(func.coalesce(func.sum(size).filter(one), 0), Integer)
            for one in (failed_in.is_(None), failed_in.is_not(None))
        )
        counted = select(tool, ok, errors, func.count(failed_in)).group_by(tool)
        rows = (await connection.execute(counted.order_by(func.sum(size).desc(), tool))).all()
        # A call with no result is not among those events.
        calling = (func.count().filter(has_any_trait("tool", [row[0] or ""])) for row in rows[:LISTED_TOOLS])
        ours = col(SessionRow.session_id).in_(behind), *await slicing.behind(session, scope, query)
        _, *sessions = (
            await connection.execute(select(func.count(), *calling).select_from(SessionRow).where(*ours))
        ).one()
    return [
        ToolUse(tool, ok, errors, runs or 0, failing)
        for (tool, ok, errors, failing), runs in zip_longest(rows, sessions)
    ]


async def event_counts(
    database: Database, scope: Scope, query: EvaluationFilter, unit: BucketUnit
) -> dict[datetime, int]:
    """Events by the bucket in which their session started."""
    bucket = func.date_bin(buckets.WIDTHS[unit], SessionRow.started_at, buckets.FIRST_MONDAY).label("bucket")
    async with database.snapshot(scope) as session:
        behind: ColumnElement[bool] = col(SessionRow.session_id).in_(
            await _sessions_behind(session, scope, query)
        )
        behind &= (col(SessionRow.org_id) == scope.org_id) & slicing.is_listed("sessions.started_at")
        if query.time_field == "started_at" and query.ts_from and query.ts_to:
            behind &= col(SessionRow.started_at).between(query.ts_from, query.ts_to)
        counted = select(bucket, func.sum(SessionRow.event_count)).where(behind).group_by("bucket")
        return {start: int(count) for start, count in await (await session.connection()).execute(counted)}
