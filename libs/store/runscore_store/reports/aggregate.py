"""Exact statistics over every evaluation that matches a filter."""

from collections import Counter, defaultdict
from datetime import datetime
from decimal import Decimal

from sqlalchemy import exists, func, select
from sqlalchemy.orm import aliased
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.analysis import Aggregate, Bucket, CategoryStats, ScoreStats, StatusCounts, Timeline
from runscore_contracts.queries.filters import ALIKE_FOR_A_SESSION, EvaluationFilter
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.states import EvaluationStatus
from runscore_domain import buckets, facets
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.reports.of_runs import RunSums
from runscore_store.reports.sums import Cell, Count, Sums
from runscore_store.slicing import time_column
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow

_MOST_CATEGORIES = 50


async def aggregate(database: Database, scope: Scope, query: AggregateQuery) -> Aggregate:
    return (await aggregate_with_cells(database, scope, query))[0]


async def aggregate_with_cells(
    database: Database, scope: Scope, query: AggregateQuery
) -> tuple[Aggregate, dict[str, list[Cell]]]:
    """The cells are each score's values in order, in groups fine enough to draw."""
    async with database.snapshot(scope) as session:
        featured = await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.featured_keys)
        sums = await Sums.of(session, scope, query, featured)
        of_runs = await slicing.of_runs(session, scope, featured)
        runs = await RunSums.of(session, scope, query) if of_runs else None
        unit, starts = buckets.plan(query.bucket, await _span(sums, runs))
        statuses: defaultdict[datetime, Counter[str]] = defaultdict(Counter)
        of_evaluator: defaultdict[str, Counter[str]] = defaultdict(Counter)
        counted = await sums.statuses(buckets.WIDTHS[unit])
        for count in counted:
            statuses[count.bucket][count.status] += count.size
            of_evaluator[count.evaluator][count.status] += count.size
        by_bin, trends = await sums.scores(buckets.WIDTHS[unit], featured)
        cells = {key: [cell for _, cell in sorted(by_bin[key].items())] for key in sorted(by_bin)}
        stats = [await _stats(sums, key, its_cells) for key, its_cells in cells.items()]
        for key in of_runs:
            if runs and (figures := await runs.stats(key)):
                stats, cells[key] = sorted([*stats, figures[0]], key=lambda stat: stat.key), figures[1]
                trends[key] = await runs.by_bucket(buckets.WIDTHS[unit], key)
        sessions = await _sessions(sums, scope, counted)
        categories = await _categories(session, scope, sums)

    def bucket(start: datetime) -> Bucket:
        inside = {key: trend[start] for key, trend in sorted(trends.items()) if start in trend}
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
    found = Aggregate(
        total=overall.total(),
        sessions=sessions,
        status_counts=counts,
        evaluators={name: StatusCounts(**_by_status(its)) for name, its in sorted(of_evaluator.items())},
        score_stats=stats,
        category_stats=categories,
        timeline=timeline,
        keys_left_out=sums.keys_left_out,
    )
    return found, cells


async def _categories(session: AsyncSession, scope: Scope, sums: Sums) -> list[CategoryStats]:
    if not (await of_results(session, scope)).category_keys:
        return []
    key, value = col(CategoryRow.key), col(CategoryRow.value)
    counted = (
        select(
            key,
            value,
            func.count().label("size"),
            func.sum(func.count()).over(partition_by=key).label("total"),
            func.row_number().over(partition_by=key, order_by=(func.count().desc(), value)).label("place"),
        )
        .join_from(CategoryRow, EvaluationRow)
        .where(*sums.where, *sums.in_view[2])
        .group_by(key, value)
        .subquery()
    )
    commonest = (
        select(counted).where(counted.c.place <= _MOST_CATEGORIES).order_by(counted.c.key, counted.c.place)
    )
    found: dict[str, CategoryStats] = {}
    for name, category, size, total, _ in await sums.connection.execute(commonest):
        found.setdefault(name, CategoryStats(key=name, count=total, values={})).values[category] = size
    return list(found.values())


def _by_status(counts: Counter[str]) -> dict[str, int]:
    return {status.value: counts[status] for status in EvaluationStatus}


async def _span(sums: Sums, runs: RunSums | None) -> buckets.Span | None:
    """The range asked for, closed by the data. Decades, as in `ts_from=0`, shrink to the data too."""
    start, end, time = sums.query.ts_from, sums.query.ts_to, time_column(sums.query)
    if start and end and buckets.fits((start, end)):
        return start, end
    # A count keeps Postgres from looking for an old release's last run among all that came after it.
    counted = [func.count()] if sums.query.in_use(EvaluationFilter) & {"release", "evaluator_version"} else []
    ends = select(func.min(time), func.max(time), *counted).where(*sums.where)
    first, last, *_ = (await sums.connection.execute(ends)).one()
    if runs and (times := list(filter(None, (first, last, *await runs.span())))):
        first, last = min(times), max(times)
    if first is None:
        return None
    if buckets.fits((start or first, end or last)):
        return start or first, end or last
    if not buckets.fits((first, last)):
        # The newest buckets are kept, and one wrong clock must not push all the others out.
        past = select(func.max(time)).where(*sums.where, time <= func.runscore_now())
        last = await sums.connection.scalar(past) or last
    return first, last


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


async def _sessions(sums: Sums, scope: Scope, counted: list[Count]) -> int:
    """A session has one latest evaluation by each evaluator, so counting those mostly spares counting distinct ids."""
    query, evaluators = sums.query, {count.evaluator for count in counted}
    latest = sum(count.size for count in counted if count.is_latest)
    asked = query.in_use(EvaluationFilter) - {"latest_per_session"}
    if len(evaluators) < 2 and query.latest_per_session:
        return latest
    is_alike = asked <= ALIKE_FOR_A_SESSION | ({"evaluator"} if len(evaluators) < 2 else set())
    if (
        len(evaluators) > 1
        and is_alike
        and (query.time_field == "started_at" or not (query.ts_from or query.ts_to))
    ):
        return sum(count.size for count in counted if count.is_latest and not count.is_extra)
    if len(evaluators) > 1 or not is_alike:
        distinct = select(func.count(col(EvaluationRow.session_id).distinct())).where(*sums.where)
        return await sums.connection.scalar(distinct) or 0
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
            col(later.org_id) == scope.org_id,
            col(later.evaluator).in_(evaluators),
            slicing.is_listed("later.started_at"),
            col(later.is_latest),
            col(later.completed_at) > query.ts_to,
            earlier,
        )
    )
    return latest + (await sums.connection.scalar(again) or 0)
