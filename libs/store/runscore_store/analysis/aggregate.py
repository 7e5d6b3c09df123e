"""Exact statistics over every evaluation that matches a filter."""

from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal

from sqlalchemy import exists, func, select
from sqlalchemy.orm import aliased
from sqlmodel import col

from runscore_contracts.analysis import Aggregate, Bucket, ScoreStats, StatusCounts, Timeline
from runscore_contracts.states import EvaluationStatus
from runscore_domain import buckets, facets
from runscore_domain.dimensions import Source, columns_of
from runscore_domain.filters import AggregateQuery, EvaluationFilter
from runscore_store import slicing
from runscore_store.analysis.sums import Cell, Sums
from runscore_store.database import Database
from runscore_store.evaluations.tables import EvaluationRow
from runscore_store.scope import Scope
from runscore_store.slicing import time_column

_MOST_UNASKED_KEYS = 20
# The filters that all of a session's evaluations pass or fail together, and the times, which `_sessions` sees to.
_ALIKE_FOR_A_SESSION = {"session_id", *columns_of(Source.SESSION), "ts_from", "ts_to", "time_field"}


async def aggregate(database: Database, scope: Scope, query: AggregateQuery) -> Aggregate:
    return (await aggregate_with_cells(database, scope, query))[0]


async def aggregate_with_cells(
    database: Database, scope: Scope, query: AggregateQuery
) -> tuple[Aggregate, dict[str, list[Cell]]]:
    """The cells are each score's values in order, in groups fine enough to draw."""
    async with database.snapshot() as session:
        sums = await Sums.of(session, scope, query)
        unit, starts = buckets.plan(query.bucket, await _span(sums))
        statuses: defaultdict[datetime, Counter[str]] = defaultdict(Counter)
        latest = 0
        for start, status, is_latest, count in await sums.statuses(buckets.WIDTHS[unit]):
            statuses[start][status] += count
            latest += count * is_latest
        cells = await sums.by_bin()
        stats = [await _stats(sums, key, its_cells) for key, its_cells in cells.items()]
        commonest = [stat.key for stat in sorted(stats, key=lambda stat: -stat.count)[:_MOST_UNASKED_KEYS]]
        keys = await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.featured_keys) or commonest
        trends = sorted((await sums.by_bucket(buckets.WIDTHS[unit], keys)).items())
        sessions = await _sessions(sums, scope, latest)

    def bucket(start: datetime) -> Bucket:
        inside = {key: trend[start] for key, trend in trends if start in trend}
        return Bucket(
            ts=start,
            total=statuses[start].total(),
            scores={key: cell.mean for key, cell in inside.items()},
            score_counts={key: cell.size for key, cell in inside.items()},
            **_by_status(statuses[start]),
        )

    overall = sum(statuses.values(), Counter[str]())
    counts, timeline = (
        StatusCounts(**_by_status(overall)),
        Timeline(bucket_unit=unit, buckets=list(map(bucket, starts))),
    )
    return Aggregate(
        total=overall.total(), sessions=sessions, status_counts=counts, score_stats=stats, timeline=timeline
    ), cells


def _by_status(counts: Counter[str]) -> dict[str, int]:
    return {status.value: counts[status] for status in EvaluationStatus}


async def _span(sums: Sums) -> buckets.Span | None:
    """The range asked for, closed by the data. Decades, as in `ts_from=0`, shrink to the data too."""
    start, end, time = sums.query.ts_from, sums.query.ts_to, time_column(sums.query)
    if start and end and buckets.fits((start, end)):
        return start, end
    first, last = (
        await sums.connection.execute(select(func.min(time), func.max(time)).where(*sums.where))
    ).one()
    if first is None:
        return None
    return (start or first, end or last) if buckets.fits((start or first, end or last)) else (first, last)


async def _stats(sums: Sums, key: str, cells: list[Cell]) -> ScoreStats:
    whole = Cell.merged(cells)
    middle = [
        Decimal(repr(await sums.value_at(key, cells, rank)))
        for rank in {(whole.size - 1) // 2, whole.size // 2}
    ]
    return ScoreStats(
        key=key,
        count=whole.size,
        avg=whole.mean,
        min=whole.low,
        max=whole.high,
        p50=float(sum(middle) / len(middle)),
    )


async def _sessions(sums: Sums, scope: Scope, latest: int) -> int:
    """Each session has one latest evaluation, so counting those mostly spares counting distinct ids."""
    query = sums.query
    if query.latest_per_session:
        return latest
    if not query.in_use(EvaluationFilter) <= _ALIKE_FOR_A_SESSION:
        return (
            await sums.connection.scalar(
                select(func.count(col(EvaluationRow.session_id).distinct())).where(*sums.where)
            )
            or 0
        )
    if query.time_field == "started_at" or query.ts_to is None:
        return latest
    # What is left are the sessions that were scored within the range, and again after it.
    later = aliased(EvaluationRow, name="later")
    earlier = exists().where(
        col(EvaluationRow.session_id) == later.session_id, ~col(EvaluationRow.is_latest), *sums.where
    )
    again = (
        select(func.count())
        .select_from(later)
        .where(
            *slicing.of_lane(later, scope),
            slicing.is_listed("later.started_at"),
            col(later.is_latest),
            col(later.completed_at) > query.ts_to,
            earlier,
        )
    )
    return latest + (await sums.connection.scalar(again) or 0)
