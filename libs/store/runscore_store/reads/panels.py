"""What a dashboard shows beyond the aggregate, over the same evaluations."""

from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Numeric, Select, cast, func, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.filters import BucketUnit, EvaluationFilter
from runscore_store.database import Database
from runscore_store.reads import buckets
from runscore_store.reads.evaluations import conditions
from runscore_store.tables import EvaluationRow, EventRow, ScoreRow, SessionRow

BINS = 10


class ToolUse(NamedTuple):
    name: str | None
    ok: int
    failed: int


async def distributions(
    database: Database, query: EvaluationFilter, scales: dict[str, tuple[float, float]]
) -> dict[str, list[int]]:
    """For each key, how many values lie in each tenth of its scale. The last tenth includes its top."""
    found = {key: [0] * BINS for key in scales}
    async with database.snapshot() as session:
        where = await conditions(session, query)
        connection = await session.connection()
        for key, scale in scales.items():
            low, high = (Decimal(repr(bound)) for bound in scale)
            place = (cast(col(ScoreRow.value), Numeric) - low) * BINS / (high - low or 1)
            tenth = func.greatest(func.least(func.floor(place), BINS - 1), 0).label("tenth")
            counted = select(tenth, func.count()).join_from(ScoreRow, EvaluationRow)
            for index, count in await connection.execute(
                counted.where(*where, col(ScoreRow.key) == key).group_by("tenth")
            ):
                found[key][int(index)] = count
    return found


async def _sessions_behind(session: AsyncSession, query: EvaluationFilter) -> Select[Any]:
    return select(col(EvaluationRow.session_id)).where(*await conditions(session, query))


async def tool_use(database: Database, query: EvaluationFilter) -> list[ToolUse]:
    """The results of each tool, busiest first."""
    name, failed = col(EventRow.tool_name), col(EventRow.is_error)
    async with database.snapshot() as session:
        behind = col(EventRow.session_id).in_(await _sessions_behind(session, query))
        counted = select(name, func.count().filter(~failed), func.count().filter(failed))
        counted = counted.where(behind, col(EventRow.event_type) == "tool_result").group_by(name)
        rows = await (await session.connection()).execute(counted.order_by(func.count().desc(), name))
        return [ToolUse(*row) for row in rows]


async def event_counts(database: Database, query: EvaluationFilter, unit: BucketUnit) -> dict[datetime, int]:
    """Events by the bucket in which their session started."""
    bucket = func.date_bin(buckets.WIDTHS[unit], SessionRow.started_at, buckets.ORIGIN).label("bucket")
    async with database.snapshot() as session:
        behind = col(SessionRow.session_id).in_(await _sessions_behind(session, query))
        counted = select(bucket, func.sum(SessionRow.event_count)).where(behind).group_by("bucket")
        return {start: int(count) for start, count in await (await session.connection()).execute(counted)}
