"""Exact statistics over every evaluation that matches a filter."""

from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import Numeric, Select, cast, distinct, func, select
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel import col

from runscore_contracts.api import Aggregate, Bucket, ScoreStats, StatusCounts, Timeline
from runscore_contracts.filters import AggregateQuery
from runscore_contracts.states import EvaluationStatus
from runscore_store.database import Database
from runscore_store.reads import buckets
from runscore_store.reads.evaluations import conditions, time_column
from runscore_store.reads.matching import Conditions, one_of, resolve_names
from runscore_store.tables import EvaluationRow, ScoreRow

_MOST_UNASKED_KEYS = 20


async def aggregate(database: Database, query: AggregateQuery) -> Aggregate:
    async with database.snapshot() as session:
        where = await conditions(session, query)
        featured = await resolve_names(session, "score_key", query.featured_keys)
        connection = await session.connection()
        time = time_column(query)
        totals = select(
            func.count(distinct(col(EvaluationRow.session_id))),
            func.min(time),
            func.max(time),
            *(func.count().filter(col(EvaluationRow.status) == status) for status in EvaluationStatus),
        )
        sessions, first, last, *counts = (await connection.execute(totals.where(*where))).one()
        stats = await _score_stats(connection, where)
        commonest = sorted(stats, key=lambda stat: -stat.count)[:_MOST_UNASKED_KEYS]
        keys = featured or [stat.key for stat in commonest]
        timeline = await _timeline(connection, query, where, _span(query, first, last), keys)
    return Aggregate(
        total=sum(counts),
        sessions=sessions,
        status_counts=StatusCounts(**dict(zip(EvaluationStatus, counts, strict=True))),
        score_stats=stats,
        timeline=timeline,
    )


def _span(query: AggregateQuery, first: datetime | None, last: datetime | None) -> buckets.Span | None:
    """The range asked for, closed by the data. Decades, as in `ts_from=0`, shrink to the data too."""
    start, end = query.ts_from or first, query.ts_to or last
    if start and end and buckets.fits((start, end)):
        return start, end
    return (first, last) if first and last else None


def _scores(where: Conditions, *columns: Any) -> Select[*tuple[Any, ...]]:
    return select(*columns).join_from(ScoreRow, EvaluationRow).where(*where)


async def _score_stats(connection: AsyncConnection, where: Conditions) -> list[ScoreStats]:
    """Groups by value first: scores repeat a lot, so little is left to sort for the median."""
    key, value = col(ScoreRow.key), col(ScoreRow.value)
    running = func.sum(func.count())
    tally = _scores(
        where,
        key,
        value,
        func.count().label("times"),
        running.over(partition_by=key, order_by=value).label("up_to"),
        running.over(partition_by=key).label("total"),
    )
    row = tally.group_by(key, value).subquery().c
    rows = await connection.execute(
        select(
            row.key,
            func.sum(row.times),
            func.sum(cast(row.value, Numeric) * row.times),
            func.min(row.value),
            func.max(row.value),
            func.min(row.value).filter(row.up_to * 2 >= row.total),
            func.min(row.value).filter(row.up_to * 2 > row.total),
        )
        .group_by(row.key)
        .order_by(row.key)
    )
    return [
        ScoreStats(
            key=name,
            count=count,
            avg=_mean(total, count, low, high),
            min=low,
            max=high,
            p50=float((Decimal(repr(below)) + Decimal(repr(above))) / 2),
        )
        for name, count, total, low, high, below, above in rows
    ]


def _mean(total: Decimal, count: int, low: float, high: float) -> float:
    """A decimal sum neither drifts nor overflows, but it reads 15 digits of each value: hence the bounds."""
    return min(max(float(total / count), low), high)


async def _timeline(
    connection: AsyncConnection,
    query: AggregateQuery,
    where: Conditions,
    span: buckets.Span | None,
    keys: list[str],
) -> Timeline:
    unit, starts = buckets.plan(query.bucket, span)
    bucket = func.date_bin(buckets.WIDTHS[unit], time_column(query), buckets.ORIGIN).label("bucket")

    statuses: defaultdict[datetime, Counter[str]] = defaultdict(Counter)
    by_status = select(bucket, col(EvaluationRow.status), func.count()).where(*where)
    for start, status, count in await connection.execute(by_status.group_by("bucket", "status")):
        statuses[start][status] = count

    means: defaultdict[datetime, dict[str, float]] = defaultdict(dict)
    counts: defaultdict[datetime, dict[str, int]] = defaultdict(dict)
    value = col(ScoreRow.value)
    by_key = _scores(
        [*where, one_of(ScoreRow.key, keys)],
        bucket,
        col(ScoreRow.key),
        func.sum(cast(value, Numeric)),
        func.count(),
        func.min(value),
        func.max(value),
    )
    for start, key, *figures in await connection.execute(by_key.group_by("bucket", "key").order_by("key")):
        means[start][key], counts[start][key] = _mean(*figures), figures[1]

    return Timeline(
        bucket_unit=unit,
        buckets=[
            Bucket(
                ts=start,
                total=statuses[start].total(),
                scores=means[start],
                score_counts=counts[start],
                **{status.value: statuses[start][status] for status in EvaluationStatus},
            )
            for start in starts
        ],
    )
