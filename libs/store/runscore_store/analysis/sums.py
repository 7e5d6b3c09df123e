"""Sums over the evaluations that match a filter: from the tallies where they are whole, and else from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

from sqlalchemy import Numeric, Select, and_, cast, false, func, or_, select, union_all
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain import buckets
from runscore_domain.filters import EvaluationFilter
from runscore_store import slicing
from runscore_store.analysis.tables import StaleDayRow, TallyRow
from runscore_store.evaluations.tables import EvaluationRow, ScoreRow
from runscore_store.scope import Scope
from runscore_store.slicing import Conditions, one_of, time_column

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)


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
    unshadowed: tuple[Conditions, Conditions]
    """On the keys of the tallies, and of the rows."""

    @classmethod
    async def of(cls, session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Self:
        connection, where = await session.connection(), await slicing.evaluations(session, scope, query)
        of_tallies = await slicing.tallies(session, scope, query)
        unshadowed = (
            await slicing.unshadowed(session, scope, query, TallyRow.evaluator, TallyRow.key),
            await slicing.unshadowed(session, scope, query, EvaluationRow.evaluator, ScoreRow.key),
        )
        if of_tallies is None:
            return cls(connection, query, where, None, [], unshadowed)
        stale = select(col(StaleDayRow.day)).where(
            col(StaleDayRow.org_id) == scope.org_id, col(StaleDayRow.time_field) == query.time_field
        )
        stale_days = sorted(await connection.scalars(stale.distinct()))
        return cls(connection, query, where, of_tallies, stale_days, unshadowed)

    def _split(self, grain: timedelta | None) -> tuple[Conditions, Conditions]:
        """The conditions on the tallies, and on the rows that they leave over."""
        if self.of_tallies is None or grain is None:
            return [false()], self.where
        time, ts = time_column(self.query), col(TallyRow.ts)
        tallied, left_over = [*self.of_tallies, col(TallyRow.by_hour) == (grain == _HOUR)], []
        if self.query.ts_from:
            start = self.query.ts_from + (buckets.FIRST_MONDAY - self.query.ts_from) % grain
            tallied.append(ts >= start)
            left_over.append(and_(time >= self.query.ts_from, time < start))
        if self.query.ts_to:
            end = self.query.ts_to - (self.query.ts_to - buckets.FIRST_MONDAY) % grain
            tallied.append(ts < end)
            left_over.append(and_(time >= end, time <= self.query.ts_to))
        for first, after in _runs_of(self.stale_days):
            tallied.append(or_(ts < first, ts >= after))
            left_over.append(and_(time >= first, time < after))
        return tallied, [*self.where, or_(false(), *left_over)]

    def _buckets(self, width: timedelta) -> tuple[Any, Any, Conditions, Conditions]:
        starts = (
            func.date_bin(width, time, buckets.FIRST_MONDAY).label("bucket")
            for time in (TallyRow.ts, time_column(self.query))
        )
        return (*starts, *self._split(_HOUR if width >= _HOUR else None))  # type: ignore[return-value]

    async def statuses(self, width: timedelta) -> list[Count]:
        """One group may come in two parts."""
        of_tally, of_row, tallied, left_over = self._buckets(width)
        kinds = Count._fields[1:-1]
        tallies = select(of_tally, *(getattr(TallyRow, name) for name in kinds), func.sum(TallyRow.size))
        rows = select(of_row, *(getattr(EvaluationRow, name) for name in kinds), func.count())
        parts = tallies.where(*tallied, col(TallyRow.status).is_not(None)), rows.where(*left_over)
        found = await self.connection.execute(union_all(*(part.group_by("bucket", *kinds) for part in parts)))
        return [Count(*row)._replace(size=int(row[-1])) for row in found]

    async def by_bucket(self, width: timedelta, keys: list[str]) -> dict[str, dict[datetime, Cell]]:
        of_tally, of_row, tallied, left_over = self._buckets(width)
        return await self._cells(
            of_tally, of_row, [*tallied, one_of(TallyRow.key, keys)], [*left_over, one_of(ScoreRow.key, keys)]
        )

    async def by_bin(self) -> dict[str, list[Cell]]:
        """For each key in order, its cells in order of value. They do not overlap."""
        found = await self._cells(col(TallyRow.bin), col(ScoreRow.bin), *self._split(_DAY))
        return {key: [found[key][value] for value in sorted(found[key])] for key in sorted(found)}

    async def _cells(
        self, of_tally: Any, of_row: Any, tallied: Conditions, left_over: Conditions
    ) -> dict[str, dict[Any, Cell]]:
        value = col(ScoreRow.value)
        tallies = select(
            col(TallyRow.key),
            of_tally,
            func.sum(TallyRow.size),
            func.sum(TallyRow.total),
            func.min(TallyRow.low),
            func.max(TallyRow.high),
        )
        rows = self._scores(
            left_over,
            col(ScoreRow.key),
            of_row,
            func.count(),
            func.sum(cast(value, Numeric)),
            func.min(value),
            func.max(value),
        )
        found: dict[str, dict[Any, Cell]] = {}
        # Apart, because Postgres plans each for more than one core only on its own.
        for part in (tallies.where(*tallied, *self.unshadowed[0]), rows):
            for key, group, size, *rest in await self.connection.execute(part.group_by("key", of_row.name)):
                cells, cell = found.setdefault(key, {}), Cell(int(size), *rest)
                cells[group] = Cell.merged([cells[group], cell]) if group in cells else cell
        return found

    def _scores(self, where: Conditions, *columns: Any) -> Select[*tuple[Any, ...]]:
        return select(*columns).join_from(ScoreRow, EvaluationRow).where(*where, *self.unshadowed[1])

    async def value_at(self, key: str, cells: list[Cell], rank: int) -> float:
        """The value with `rank` others before it. Only a cell with several values costs a look at its rows."""
        for cell in cells:
            if rank < cell.size:
                break
            rank -= cell.size
        if cell.low == cell.high or rank in (0, cell.size - 1):
            return cell.high if rank else cell.low
        value = col(ScoreRow.value)
        inside = self._scores(
            [*self.where, col(ScoreRow.key) == key, value.between(cell.low, cell.high)], value
        )
        return float(await self.connection.scalar(inside.order_by(value).offset(rank).limit(1)) or 0)


def _runs_of(days: list[datetime]) -> list[tuple[datetime, datetime]]:
    """Joins days that follow each other. Past a hundred runs the last takes in the rest, to bound the statement."""
    runs: list[tuple[datetime, datetime]] = []
    for day in days:
        first = runs.pop()[0] if runs and (runs[-1][1] == day or len(runs) == 100) else day
        runs.append((first, day + _DAY))
    return runs
