"""The one shortcut: the tallies answer for a slice's whole days, and its rows for the rest."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import and_, false, or_, true
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.queries.filters import SessionFilter
from runscore_domain import buckets
from runscore_store.slicing.operators import Condition, Conditions, dimension_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.tallies import StaleDayRow, TallyRow

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_MOST_RANGES = 100
_TALLIED_DIMENSIONS = [name for name, dimension in DIMENSIONS.items() if dimension.is_tallied]

BOUNDS_OF = {"started_at": ("ts_from", "ts_to"), "completed_at": ("evaluated_from", "evaluated_to")}
"""The filters that bound each of a result's times."""


class TalliedPart(NamedTuple):
    """How a slice is divided between the tallies and the rows."""

    on_tallies: Conditions
    left_over: list[tuple[datetime, datetime]] | None = None
    """The rows answer from each first time until just before the second; or with None, for all."""

    def narrowed(self, *on_tallies: Condition) -> "TalliedPart":
        return self._replace(on_tallies=[*self.on_tallies, *on_tallies])

    def is_left_over(self, time: Any) -> Condition:
        if self.left_over is None:
            return true()
        return or_(false(), *(and_(time >= first, time < after) for first, after in self.left_over))


NOT_TALLIED = TalliedPart([false()])


def can_be_tallied(slice: Slice, time_field: str) -> bool:
    # This lists what is allowed, so that a filter which the tallies have never heard of is answered from the rows.
    known = {*_TALLIED_DIMENSIONS, *BOUNDS_OF[time_field], "evaluated"}
    is_in_order = slice.counts_only_the_latest or slice.filter.evaluated == "any"
    return (
        is_in_order
        and slice.filter.evaluated != "not_yet"
        and slice.filter.fields_in_use(SessionFilter) <= known
    )


async def load_tallied_part(
    session: AsyncSession, slice: Slice, time_field: str, width: timedelta
) -> TalliedPart:
    """Divides a slice whose results are to be summed in buckets of that width."""
    if width < _HOUR or not can_be_tallied(slice, time_field):
        return NOT_TALLIED
    org_id, ts = slice.scope.org_id, col(TallyRow.ts)
    on_tallies = [
        col(TallyRow.org_id) == org_id,
        col(TallyRow.time_field) == time_field,
        col(TallyRow.is_latest) == true() if slice.counts_only_the_latest else true(),
        *dimension_conditions(TallyRow, {name: getattr(slice.filter, name) for name in _TALLIED_DIMENSIONS}),
    ]
    stale = select(col(StaleDayRow.day)).where(
        col(StaleDayRow.org_id) == org_id, col(StaleDayRow.time_field) == time_field
    )
    left_over = _days_joined_into_ranges(sorted(await session.exec(stale.distinct())))
    on_tallies += [or_(ts < first, ts >= after) for first, after in left_over]
    start, end = (getattr(slice.filter, name) for name in BOUNDS_OF[time_field])
    if start:
        first_midnight = start + (buckets.FIRST_MONDAY - start) % _DAY
        on_tallies.append(ts >= first_midnight)
        left_over.append((start, first_midnight))
    if end:
        last_midnight = end - (end - buckets.FIRST_MONDAY) % _DAY
        on_tallies.append(ts < last_midnight)
        left_over.append((last_midnight, end + timedelta.resolution))
    return TalliedPart(on_tallies, left_over)


def _days_joined_into_ranges(days: list[datetime]) -> list[tuple[datetime, datetime]]:
    """Joins days that follow each other into ranges. The last range takes in the rest, to bound the statement."""
    ranges: list[tuple[datetime, datetime]] = []
    for day in days:
        first = ranges.pop()[0] if ranges and (ranges[-1][1] == day or len(ranges) == _MOST_RANGES) else day
        ranges.append((first, day + _DAY))
    return ranges
