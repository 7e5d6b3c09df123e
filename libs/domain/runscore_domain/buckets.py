"""Cuts a span of time into the buckets of a timeline."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from runscore_contracts.limits import MAX_BUCKETS
from runscore_contracts.states import BucketUnit
from runscore_domain.errors import BadQueryError

FIRST_MONDAY = datetime(1969, 12, 29, tzinfo=UTC)
"""Buckets are counted from here, so that weeks start on a Monday."""

WIDTHS = {
    BucketUnit.MINUTE: timedelta(minutes=1),
    BucketUnit.FIVE_MINUTES: timedelta(minutes=5),
    BucketUnit.QUARTER_HOUR: timedelta(minutes=15),
    BucketUnit.HOUR: timedelta(hours=1),
    BucketUnit.SIX_HOURS: timedelta(hours=6),
    BucketUnit.DAY: timedelta(days=1),
    BucketUnit.WEEK: timedelta(weeks=1),
}

# Enough for two days by the hour, two weeks by six hours and a quarter by the day.
_AUTO_BUCKETS = 93

Span = tuple[datetime, datetime]


def unit_and_bucket_starts(
    wanted: BucketUnit | Literal["auto"], span: Span | None
) -> tuple[BucketUnit, list[datetime]]:
    """The unit, and the start of every bucket that `span` touches."""
    if wanted == "auto":
        fitting = (unit for unit in BucketUnit if len(_bucket_numbers(unit, span)) <= _AUTO_BUCKETS)
        unit = next(fitting, BucketUnit.WEEK)
        numbers = _bucket_numbers(unit, span)[-MAX_BUCKETS:]
    else:
        unit, numbers = wanted, _bucket_numbers(wanted, span)
        if len(numbers) > MAX_BUCKETS:
            raise BadQueryError(
                f"bucket: {unit} would make {len(numbers):,} buckets and the limit is {MAX_BUCKETS:,};"
                " use a larger bucket or a shorter range"
            )
    return unit, [FIRST_MONDAY + number * WIDTHS[unit] for number in numbers]


def fits_the_bucket_limit(span: Span) -> bool:
    return len(_bucket_numbers(BucketUnit.WEEK, span)) <= MAX_BUCKETS


def _bucket_numbers(unit: BucketUnit, span: Span | None) -> range:
    if span is None or span[0] > span[1]:
        return range(0)
    first, last = ((moment - FIRST_MONDAY) // WIDTHS[unit] for moment in span)
    return range(first, last + 1)
