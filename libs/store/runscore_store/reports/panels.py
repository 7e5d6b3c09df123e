"""What a dashboard shows beyond the aggregate, over the same slice."""

from datetime import datetime, timedelta
from itertools import zip_longest
from typing import NamedTuple

from sqlalchemy import Integer, case, cast, func, select
from sqlmodel import col

from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.reports.cells import bucket_start_column
from runscore_store.slicing.operators import list_index_condition, time_conditions
from runscore_store.slicing.selecting import Rows, result_conditions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow, has_any_trait

LISTED_TOOLS = 8


class ToolUse(NamedTuple):
    name: str | None
    ok: int
    failed: int
    sessions: int
    """Only the busiest tools' sessions are counted."""
    failed_sessions: int


async def load_tool_use(database: Database, slice: Slice) -> list[ToolUse]:
    """Returns the results of each tool, busiest first."""
    name, failed, session_id = col(EventRow.tool_name), col(EventRow.is_error), col(EventRow.session_id)
    is_a_result = col(EventRow.org_id) == slice.scope.org_id, col(EventRow.event_type) == "tool_result"
    is_in_slice = session_id.in_(select(col(EvaluationRow.session_id)).where(*result_conditions(slice)))
    # No event comes before its session's start.
    in_time = list_index_condition(EventRow.ts), *time_conditions(EventRow.ts, slice.filter.ts_from, None)
    results: Rows = select(name.label("name"), case((failed, session_id)).label("failed_in"), func.count())
    results = results.where(*is_a_result, is_in_slice, *in_time).group_by("name", "failed_in")
    tool, failed_in, size = results.subquery().c
    outcomes = failed_in.is_(None), failed_in.is_not(None)
    sizes = (cast(func.coalesce(func.sum(size).filter(one), 0), Integer) for one in outcomes)
    counted = select(tool, *sizes, func.count(failed_in)).group_by(tool).order_by(func.sum(size).desc(), tool)
    async with database.snapshot(slice.scope) as session:
        rows = await fetch_rows(session, counted)
        # A call with no result is not among those events.
        calling = (func.count().filter(has_any_trait("tool", [row[0] or ""])) for row in rows[:LISTED_TOOLS])
        _, *sessions = await fetch_row(session, select_sessions(slice, func.count(), *calling))
    return [
        ToolUse(tool, ok, errors, runs or 0, failing)
        for (tool, ok, errors, failing), runs in zip_longest(rows, sessions)
    ]


async def count_events_by_bucket(database: Database, slice: Slice, width: timedelta) -> dict[datetime, int]:
    """An event counts in the bucket in which its session started."""
    bucket = bucket_start_column(width, SessionRow.started_at)
    counted = select_sessions(slice, bucket, func.sum(SessionRow.event_count))
    async with database.snapshot(slice.scope) as session:
        return {start: int(count) for start, count in await fetch_rows(session, counted.group_by("bucket"))}
