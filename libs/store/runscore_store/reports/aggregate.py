"""Exact statistics over every result that counts in a slice."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import func, select, true
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.analysis import Aggregate, Bucket, CategoryStats, StatusCounts, Timeline
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.states import EvaluationStatus
from runscore_domain import buckets, facets
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.records.facets.names import has_any_name
from runscore_store.reports.cells import Cell, bucket_start_column, load_distributions
from runscore_store.reports.commonest import load_keys_in_view
from runscore_store.reports.tallied import BOUNDS_OF, NOT_TALLIED, TalliedPart, load_tallied_part
from runscore_store.slicing import selecting
from runscore_store.slicing.counting import unshadowed_conditions
from runscore_store.slicing.operators import Conditions
from runscore_store.slicing.resolving import readable_measure, split_names
from runscore_store.slicing.selecting import result_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.tables.sessions import SessionRow
from runscore_store.tables.tallies import TallyRow

_MOST_CATEGORIES = 50


class ResultCount(NamedTuple):
    """How many results are alike in all the other fields."""

    bucket: datetime
    evaluator: str
    status: str
    is_latest: bool
    is_extra: bool
    size: int


class AggregateReport(NamedTuple):
    slice: Slice
    figures: Aggregate
    cells: dict[str, list[Cell]]
    """Each measure's values in order, in groups that are fine enough to draw."""
    counts: list[ResultCount]


async def load_aggregate(database: Database, slice: Slice, query: AggregateQuery) -> AggregateReport:
    """The query says how the slice is summed: by which time, in which buckets, and with which measures."""
    time_field = query.time_field
    async with database.snapshot(slice.scope) as session:
        featured = await split_names(session, slice.scope, facets.SCORE_KEY, query.featured_keys)
        named = (readable_measure(slice, name) for name in dict.fromkeys(featured))
        of_runs = [selecting.select_values(slice, one) for one in named if not one.evaluator]
        span = await _load_span(session, slice, time_field, bool(of_runs))
        unit, starts = buckets.unit_and_bucket_starts(query.bucket, span)
        width, keys = buckets.WIDTHS[unit], await load_keys_in_view(session, [slice], featured)

        def in_view(table: Any, evaluator: Any) -> Conditions:
            return [*keys.conditions_on(table.key), *unshadowed_conditions(slice, evaluator, table.key)]

        tallied = await load_tallied_part(session, slice, time_field, width)
        counts = await _count_results(session, slice, tallied, time_field, width)
        tallied_scores = tallied.narrowed(*in_view(TallyRow, TallyRow.evaluator))
        scores = selecting.select_scores(slice).where(*keys.conditions_on(ScoreRow.key))
        distributions = [
            distribution
            for rows, part in ((scores, tallied_scores), *((rows, NOT_TALLIED) for rows in of_runs))
            for distribution in await load_distributions(session, rows, part, time_field, width, featured)
        ]
        distributions.sort(key=lambda one: one.key)
        score_stats = [await one.load_stats(session) for one in distributions]
        category_stats = await _load_categories(session, slice, in_view(CategoryRow, EvaluationRow.evaluator))
        sessions = await _count_sessions_behind(session, slice, counts)

    in_bucket, by_evaluator = defaultdict(list), defaultdict(list)
    for count in counts:
        in_bucket[count.bucket].append(count)
        by_evaluator[count.evaluator].append(count)

    def bucket(start: datetime) -> Bucket:
        inside = {one.key: one.trend[start] for one in distributions if start in one.trend}
        return Bucket(
            ts=start,
            total=sum(count.size for count in in_bucket[start]),
            scores={key: cell.mean for key, cell in inside.items()},
            score_counts={key: cell.size for key, cell in inside.items()},
            **dict(_status_counts(in_bucket[start])),
        )

    figures = Aggregate(
        total=sum(count.size for count in counts),
        sessions=sessions,
        status_counts=_status_counts(counts),
        evaluators={name: _status_counts(by_evaluator[name]) for name in sorted(by_evaluator)},
        score_stats=score_stats,
        category_stats=category_stats,
        timeline=Timeline(bucket_unit=unit, buckets=list(map(bucket, starts))),
        keys_left_out=keys.left_out,
    )
    return AggregateReport(slice, figures, {one.key: one.cells for one in distributions}, counts)


def _status_counts(counts: list[ResultCount]) -> StatusCounts:
    sizes = {status: sum(one.size for one in counts if one.status == status) for status in EvaluationStatus}
    return StatusCounts(**sizes)


async def _count_results(
    session: AsyncSession, slice: Slice, tallied: TalliedPart, time_field: str, width: timedelta
) -> list[ResultCount]:
    """One kind of result may be counted in two parts."""
    kinds, time = ResultCount._fields[1:-1], getattr(EvaluationRow, time_field)
    tallies = select(bucket_start_column(width, TallyRow.ts), *(getattr(TallyRow, name) for name in kinds))
    rows = select(bucket_start_column(width, time), *(getattr(EvaluationRow, name) for name in kinds))
    counts_results = col(TallyRow.by_hour) == true(), col(TallyRow.status).is_not(None)
    parts = (
        tallies.add_columns(func.sum(TallyRow.size)).where(*tallied.on_tallies, *counts_results),
        rows.add_columns(func.count()).where(*result_conditions(slice), tallied.is_left_over(time)),
    )
    # The parts are read apart, because Postgres plans each for more than one core only on its own.
    return [
        ResultCount._make([*kind, int(size)])
        for part in parts
        for *kind, size in await fetch_rows(session, part.group_by("bucket", *kinds))
    ]


async def _count_sessions_behind(session: AsyncSession, slice: Slice, counts: list[ResultCount]) -> int:
    """Counting a million sessions takes several times as long as the rest, so the counts answer where they can.

    A session has one latest result by each evaluator, and only one of those is not extra.
    """
    wanted, latest = slice.filter, [count for count in counts if count.is_latest]
    keeps_the_latest = slice.counts_only_the_latest or not (slice.tests_results or wanted.evaluated_to)
    if keeps_the_latest and len({count.evaluator for count in counts}) < 2:
        return sum(count.size for count in latest)
    if not (slice.tests_results or wanted.evaluator or wanted.evaluated_from or wanted.evaluated_to):
        return sum(count.size for count in latest if not count.is_extra)
    return await selecting.count_sessions(session, slice)


async def _load_categories(session: AsyncSession, slice: Slice, in_view: Conditions) -> list[CategoryStats]:
    if not await has_any_name(session, slice.scope, facets.CATEGORY_KEY):
        return []
    key, value = col(CategoryRow.key), col(CategoryRow.value)
    of_its_key = func.sum(func.count()).over(partition_by=key)
    place = func.row_number().over(partition_by=key, order_by=(func.count().desc(), value)).label("place")
    counts = select(key, value, func.count(), of_its_key, place).join_from(CategoryRow, EvaluationRow)
    ranked = counts.where(*result_conditions(slice), *in_view).group_by(key, value).subquery().c
    commonest = select(*ranked).where(ranked.place <= _MOST_CATEGORIES).order_by(ranked.key, ranked.place)
    found: dict[str, CategoryStats] = {}
    for name, category, size, total, _ in await fetch_rows(session, commonest):
        found.setdefault(name, CategoryStats(key=name, count=total, values={})).values[category] = size
    return list(found.values())


async def _load_span(
    session: AsyncSession, slice: Slice, time_field: str, with_unscored: bool
) -> buckets.Span | None:
    """Returns the range asked for, closed by the data. Decades, as in `ts_from=0`, shrink to the data too."""
    start, end = (getattr(slice.filter, name) for name in BOUNDS_OF[time_field])
    if start and end and buckets.fits_the_bucket_limit((start, end)):
        return start, end
    time, where = getattr(EvaluationRow, time_field), result_conditions(slice)
    # A count keeps Postgres from looking for an old release's last run among all that came after it.
    counted = [func.count()] if slice.filter.release or slice.filter.evaluator_version else []
    extent = select(func.min(time), func.max(time), *counted).where(*where)
    ends = list((await fetch_row(session, extent))[:2])
    if with_unscored:
        of_run = SessionRow.started_at if time_field == "started_at" else SessionRow.last_event_at
        extent = selecting.select_sessions(slice.including_unscored(), func.min(of_run), func.max(of_run))
        ends += await fetch_row(session, extent)
    if not (times := list(filter(None, ends))):
        return None
    first, last = min(times), max(times)
    if buckets.fits_the_bucket_limit((start or first, end or last)):
        return start or first, end or last
    if not buckets.fits_the_bucket_limit((first, last)):
        # The newest buckets are kept, and one wrong clock must not push all the others out.
        last = await session.scalar(select(func.max(time)).where(*where, time <= func.runscore_now())) or last
    return first, last
