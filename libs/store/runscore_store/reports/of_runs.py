"""The cells of a measure of runs, which a session has whether it is scored or not."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Self

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.analysis import ScoreStats
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_domain import buckets
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.reports.sums import Cell
from runscore_store.slicing.values import has_a_value, of_a_run

_BINS = 200


@dataclass(frozen=True)
class RunSums:
    connection: AsyncConnection
    where: slicing.Conditions
    time: Any

    @classmethod
    async def of(cls, session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Self:
        where = await slicing.behind(session, scope, query)
        return cls(await session.connection(), where, slicing.time_of_run(query))

    async def span(self) -> tuple[datetime | None, datetime | None]:
        first, last = (
            await self.connection.execute(select(func.min(self.time), func.max(self.time)).where(*self.where))
        ).one()
        return first, last

    async def stats(self, key: str) -> tuple[ScoreStats, list[Cell]] | None:
        """With its values in order, in groups fine enough to draw."""
        value = of_a_run(key)
        whole = select(func.max(func.abs(value)), func.percentile_cont(0.5).within_group(value)).where(
            *self.where, has_a_value(key)
        )
        highest, median = (await self.connection.execute(whole)).one()
        if highest is None:
            return None
        by_bin = await self._cells(key, func.floor(value * (_BINS / (highest or 1))))
        cells = [by_bin[place] for place in sorted(by_bin)]
        one = Cell.merged(cells)
        return ScoreStats(key=key, count=one.size, avg=one.mean, min=one.low, max=one.high, p50=median), cells

    async def by_bucket(self, width: timedelta, key: str) -> dict[datetime, Cell]:
        return await self._cells(key, func.date_bin(width, self.time, buckets.FIRST_MONDAY))

    async def _cells(self, key: str, group: Any) -> dict[Any, Cell]:
        value = of_a_run(key)
        cells = select(group.label("cell"), func.count(), func.sum(value), func.min(value), func.max(value))
        rows = await self.connection.execute(cells.where(*self.where, has_a_value(key)).group_by("cell"))
        return {
            name: Cell(size, Decimal(f"{total:.14g}"), low, high) for name, size, total, low, high in rows
        }
