"""Sums over the evaluations that match a filter: from the tallies where they are whole, and else from the rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

from sqlalchemy import Numeric, Select, and_, cast, false, func, or_, select, true
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.queries.filters import EvaluationFilter
from runscore_domain import buckets
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.reports.commonest import commonest
from runscore_store.slicing import Conditions, one_of, time_column
from runscore_store.tables.evaluations import CategoryRow, EvaluationRow, ScoreRow
from runscore_store.tables.tallies import StaleDayRow, TallyRow

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MOST_UNASKED_KEYS = 20
# Postgres cannot tell that many scores are equal, and would sort them all, on one core.
_FOR_FEW_GROUPS = (
    "SELECT set_config('parallel_tuple_cost', '0.001', true), set_config('enable_sort', 'off', true)"
)


class Cell(NamedTuple):
    """Some values of one score."""

    size: int
    total: Decimal
    low: float
    high: float

    @classmethod
    def merged(cls, cells: Sequence["Cell"]) -> "Cell":
        sizes, totals, lows, highs = zip(*cells, strict=True)
        return cls(sum(sizes), sum(totals, Decimal(0)), min(lows), max(highs))

    @property
    def mean(self) -> float:
        """A decimal sum neither drifts nor overflows, but it reads 15 digits of each value: hence the bounds."""
        return min(max(float(self.total / self.size), self.low), self.high)


_Place = TypeVar("_Place")
Cells = defaultdict[str, dict[_Place, Cell]]
"""By a score's key."""


class Count(NamedTuple):
    """Of the evaluations that are alike in all the rest."""

    bucket: datetime
    evaluator: str
    status: str
    is_latest: bool
    is_extra: bool
    size: int


@dataclass(frozen=True)
class Sums:
    connection: AsyncConnection
    query: EvaluationFilter
    where: Conditions
    of_tallies: Conditions | None
    """None if the filter asks for more than the tallies know."""
    stale_days: list[datetime]
    in_view: tuple[Conditions, Conditions, Conditions]
    """On the keys of the tallies, of the scores and of the categories."""
    keys_left_out: int

    @classmethod
    async def of(
        cls, session: AsyncSession, scope: Scope, query: EvaluationFilter, featured: list[str]
    ) -> Self:
        connection, where = await session.connection(), await slicing.evaluations(session, scope, query)
        of_tallies = await slicing.tallies(session, scope, query)
        keys = await commonest(session, scope, select(col(EvaluationRow.position)).where(*where), featured)

        async def in_view(evaluator: Any, key: Any) -> Conditions:
            return [*await slicing.unshadowed(session, scope, query, evaluator, key), *keys.only(key)]

        of_keys = (
            await in_view(TallyRow.evaluator, TallyRow.key),
            await in_view(EvaluationRow.evaluator, ScoreRow.key),
            await in_view(EvaluationRow.evaluator, CategoryRow.key),
        )
        stale = select(col(StaleDayRow.day)).where(
            col(StaleDayRow.org_id) == scope.org_id, col(StaleDayRow.time_field) == query.time_field
        )
        stale_days = [] if of_tallies is None else sorted(await connection.scalars(stale.distinct()))
        return cls(connection, query, where, of_tallies, stale_days, of_keys, keys.left_out)

    def _split(self, width: timedelta) -> tuple[Conditions, Conditions]:
        """The conditions on the tallies, which answer for whole days, and on the rows that they leave over."""
        if self.of_tallies is None or width < _HOUR:
            return [false()], self.where
        time, ts = time_column(self.query), col(TallyRow.ts)
        tallied, left_over = list(self.of_tallies), []
        if self.query.ts_from:
            start = self.query.ts_from + (buckets.FIRST_MONDAY - self.query.ts_from) % _DAY
            tallied.append(ts >= start)
            left_over.append(and_(time >= self.query.ts_from, time < start))
        if self.query.ts_to:
            end = self.query.ts_to - (self.query.ts_to - buckets.FIRST_MONDAY) % _DAY
            tallied.append(ts < end)
            left_over.append(and_(time >= end, time <= self.query.ts_to))
        for first, after in _runs_of(self.stale_days):
            tallied.append(or_(ts < first, ts >= after))
            left_over.append(and_(time >= first, time < after))
        return tallied, [*self.where, or_(false(), *left_over)]

    async def statuses(self, width: timedelta) -> list[Count]:
        """One group may come in two parts."""
        tallied, left_over = self._split(width)
        kinds = Count._fields[1:-1]
        tallies = select(
            _bucket(width, TallyRow.ts), *(getattr(TallyRow, name) for name in kinds), func.sum(TallyRow.size)
        ).where(*tallied, col(TallyRow.by_hour) == true(), col(TallyRow.status).is_not(None))
        rows = select(
            _bucket(width, time_column(self.query)),
            *(getattr(EvaluationRow, name) for name in kinds),
            func.count(),
        ).where(*left_over)
        # Apart, because Postgres plans each for more than one core only on its own.
        found = [await self.connection.execute(part.group_by("bucket", *kinds)) for part in (tallies, rows)]
        return [Count._make([*kind, int(size)]) for *kind, size in chain(*found)]

    async def scores(self, width: timedelta, featured: list[str]) -> tuple[Cells[float], Cells[datetime]]:
        """Each key's cells by bin, which do not overlap; and by bucket, those of the featured or the commonest."""
        tallied, left_over = self._split(width)
        by_bin: Cells[float] = defaultdict(dict)
        by_bucket: Cells[datetime] = defaultdict(dict)
        await self.connection.exec_driver_sql(_FOR_FEW_GROUPS)
        of_rows = await self.connection.execute(self._of_rows(width, left_over))
        await self.connection.exec_driver_sql("SET LOCAL enable_sort = on")
        for key, its_bin, bucket, *figures in of_rows:
            if bucket is None:
                _add(by_bin[key], its_bin, figures)
            else:
                _add(by_bucket[key], bucket, figures)
        await self._add_tallies(by_bin, col(TallyRow.bin), [*tallied, col(TallyRow.by_hour) == false()])

        sizes = Counter({key: sum(cell.size for cell in by_bin[key].values()) for key in sorted(by_bin)})
        keys = featured or [key for key, _ in sizes.most_common(_MOST_UNASKED_KEYS)]
        by_bucket = defaultdict(dict, {key: by_bucket[key] for key in keys})
        of_keys = [*tallied, col(TallyRow.by_hour) == true(), one_of(TallyRow.key, keys)]
        await self._add_tallies(by_bucket, _bucket(width, TallyRow.ts), of_keys)
        return by_bin, by_bucket

    def _of_rows(self, width: timedelta, where: Conditions) -> Select[*tuple[Any, ...]]:
        """In one pass. Equal values are counted first, because making a decimal of each costs as much as reading it."""
        alike = (
            col(ScoreRow.key),
            col(ScoreRow.bin),
            _bucket(width, time_column(self.query)),
            col(ScoreRow.value),
        )
        counted = self._scores(where, *alike, func.count().label("size")).group_by(
            "key", "bin", "bucket", "value"
        )
        key, its_bin, bucket, value, size = counted.subquery().c
        figures = func.sum(size), func.sum(size * cast(value, Numeric)), func.min(value), func.max(value)
        return select(key, its_bin, bucket, *figures).group_by(key, func.grouping_sets(its_bin, bucket))

    async def _add_tallies(self, cells: Cells[Any], group: Any, where: Conditions) -> None:
        figures = (
            func.sum(TallyRow.size),
            func.sum(TallyRow.total),
            func.min(TallyRow.low),
            func.max(TallyRow.high),
        )
        summed = select(col(TallyRow.key), group, *figures).where(*where, *self.in_view[0])
        for key, place, *found in await self.connection.execute(summed.group_by("key", group.name)):
            _add(cells[str(key)], place, found)

    def _scores(self, where: Conditions, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(*columns).join_from(ScoreRow, EvaluationRow).where(*where, *self.in_view[1])

    async def value_at(self, key: str, cells: list[Cell], rank: int) -> float:
        """The value with `rank` others before it. Only a cell with several values costs a look at its rows."""
        for cell in cells:
            if rank < cell.size:
                break
            rank -= cell.size
        if cell.low == cell.high or rank in (0, cell.size - 1):
            return cell.high if rank else cell.low
        inside = self._between(key, cell.low, cell.high, col(ScoreRow.value)).order_by(col(ScoreRow.value))
        return float(await self.connection.scalar(inside.offset(rank).limit(1)) or 0)

    async def count_from(self, key: str, cells: list[Cell], lowest: float) -> int:
        """The values that are at least `lowest`."""
        found = sum(cell.size for cell in cells if cell.low >= lowest)
        for cell in cells:
            if cell.low < lowest <= cell.high:
                found += (
                    await self.connection.scalar(self._between(key, lowest, cell.high, func.count())) or 0
                )
        return found

    def _between(self, key: str, low: float, high: float, column: Any) -> Select[*tuple[Any, ...]]:
        is_named = slicing.one_of_unbounded(ScoreRow.key, [key])
        return self._scores([*self.where, is_named, col(ScoreRow.value).between(low, high)], column)


def _bucket(width: timedelta, time: Any) -> Any:
    return func.date_bin(width, time, buckets.FIRST_MONDAY).label("bucket")


def _add(cells: dict[Any, Cell], place: object, figures: list[Any]) -> None:
    cell = Cell(int(figures[0]), *figures[1:])
    cells[place] = Cell.merged([cells[place], cell]) if place in cells else cell


def _runs_of(days: list[datetime]) -> list[tuple[datetime, datetime]]:
    """Joins days that follow each other. Past a hundred runs the last takes in the rest, to bound the statement."""
    runs: list[tuple[datetime, datetime]] = []
    for day in days:
        first = runs.pop()[0] if runs and (runs[-1][1] == day or len(runs) == 100) else day
        runs.append((first, day + _DAY))
    return runs
