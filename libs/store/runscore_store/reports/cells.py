"""Sums measures' values in cells, by their size and by their time. Exact statistics follow from the cells."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Numeric, Subquery, cast, false, func, select, text, true
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.analysis import ScoreStats
from runscore_domain import buckets
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.tallied import TalliedPart
from runscore_store.slicing.operators import Condition, one_of, one_of_unbounded
from runscore_store.slicing.selecting import Rows
from runscore_store.tables.tallies import TallyRow

_MOST_UNASKED_KEYS = 20
# Postgres cannot tell that many scores are equal, and would sort them all, on one core.
_FOR_FEW_GROUPS = text(
    "SELECT set_config('parallel_tuple_cost', '0.001', true), set_config('enable_sort', 'off', true)"
)
_AS_USUAL = text("SELECT set_config('enable_sort', 'on', true)")


class Cell(NamedTuple):
    """Some values of one measure."""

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


@dataclass(frozen=True)
class Distribution:
    """The values of one measure in a slice."""

    key: str
    cells: list[Cell]
    """They are in order, and do not overlap."""
    trend: dict[datetime, Cell]
    """The same values by bucket. It is empty for a measure that is not in the timeline."""
    values: Subquery
    """The rows, for a question that the cells cannot answer."""

    async def load_stats(self, session: AsyncSession) -> ScoreStats:
        whole = Cell.merged(self.cells)
        ranks = {(whole.size - 1) // 2, whole.size // 2}
        middle = [Decimal(repr(await self._load_value_at(session, rank))) for rank in ranks]
        median = float(sum(middle) / len(middle))
        return ScoreStats(
            key=self.key, count=whole.size, avg=whole.mean, min=whole.low, max=whole.high, p50=median
        )

    async def _load_value_at(self, session: AsyncSession, rank: int) -> float:
        """Returns the value with `rank` others before it. Only a cell with several values costs a look at its rows."""
        for cell in self.cells:
            if rank < cell.size:
                break
            rank -= cell.size
        if cell.low == cell.high or rank in (0, cell.size - 1):
            return cell.high if rank else cell.low
        inside = self._select_between(cell.low, cell.high, self.values.c.value).order_by(self.values.c.value)
        return float(await session.scalar(inside.offset(rank).limit(1)) or 0)

    def _select_between(self, low: float, high: float, column: Any) -> Rows:
        rows = self.values.c
        return select(column).where(one_of_unbounded(rows.key, [self.key]), rows.value.between(low, high))


def bucket_start_column(width: timedelta, time: Any) -> Any:
    return func.date_bin(width, time, buckets.FIRST_MONDAY).label("bucket")


async def load_distributions(
    session: AsyncSession,
    rows: Rows,
    tallied: TalliedPart,
    time_field: str,
    width: timedelta,
    in_timeline: list[str],
) -> list[Distribution]:
    """`rows` has the columns of `select_scores`. If no measure is named for the timeline, the commonest are in it."""
    values = rows.subquery()
    by_bin: defaultdict[str, dict[Any, Cell]] = defaultdict(dict)
    by_bucket: defaultdict[str, dict[Any, Cell]] = defaultdict(dict)

    def add(cells: dict[Any, Cell], group: object, size: int, *figures: Any) -> None:
        cell = Cell(int(size), *figures)
        cells[group] = Cell.merged([cells[group], cell]) if group in cells else cell

    async def add_tallies(cells: defaultdict[str, dict[Any, Cell]], group: Any, *where: Condition) -> None:
        sums = func.sum(TallyRow.size), func.sum(TallyRow.total)
        bounds = func.min(TallyRow.low), func.max(TallyRow.high)
        summed = select(col(TallyRow.key), group, *sums, *bounds).where(*tallied.on_tallies, *where)
        for key, *rest in await fetch_rows(session, summed.group_by("key", group.name)):
            add(cells[key], *rest)

    await fetch_rows(session, _FOR_FEW_GROUPS)
    left_over = _select_cells(values, tallied, time_field, width)
    for key, its_bin, bucket, *figures in await fetch_rows(session, left_over):
        cells, group = (by_bin, its_bin) if bucket is None else (by_bucket, bucket)
        add(cells[key], group, *figures)
    await fetch_rows(session, _AS_USUAL)
    await add_tallies(by_bin, col(TallyRow.bin), col(TallyRow.by_hour) == false())

    sizes = Counter({key: sum(cell.size for cell in by_bin[key].values()) for key in sorted(by_bin)})
    keys = in_timeline or [key for key, _ in sizes.most_common(_MOST_UNASKED_KEYS)]
    is_in_timeline = col(TallyRow.by_hour) == true(), one_of(TallyRow.key, keys)
    await add_tallies(by_bucket, bucket_start_column(width, TallyRow.ts), *is_in_timeline)
    ordered = {key: [cell for _, cell in sorted(by_bin[key].items())] for key in sizes}
    return [Distribution(key, ordered[key], by_bucket[key] if key in keys else {}, values) for key in sizes]


def _select_cells(values: Subquery, tallied: TalliedPart, time_field: str, width: timedelta) -> Rows:
    """Sums in one pass. Equal values are counted first, as making a decimal of each costs as much as reading it."""
    alike = values.c.key, values.c.bin, bucket_start_column(width, values.c[time_field]), values.c.value
    counted = select(*alike, func.count().label("size")).where(tallied.is_left_over(values.c[time_field]))
    key, its_bin, bucket, value, size = counted.group_by("key", "bin", "bucket", "value").subquery().c
    figures = func.sum(size), func.sum(size * cast(value, Numeric)), func.min(value), func.max(value)
    return select(key, its_bin, bucket, *figures).group_by(key, func.grouping_sets(its_bin, bucket))
