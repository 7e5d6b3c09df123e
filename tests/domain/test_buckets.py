"""The buckets of an aggregate's timeline."""

from datetime import datetime, timedelta

import pytest

from runscore_contracts.states import BucketUnit
from runscore_domain.buckets import fits_the_bucket_limit, unit_and_bucket_starts
from runscore_domain.errors import BadQueryError

at = datetime.fromisoformat
SUNDAY_NIGHT = at("2026-03-01T22:52:30Z")


@pytest.mark.parametrize(
    ("unit", "start"),
    [
        ("minute", "2026-03-01T22:52Z"),
        ("5m", "2026-03-01T22:50Z"),
        ("15m", "2026-03-01T22:45Z"),
        ("hour", "2026-03-01T22:00Z"),
        ("6h", "2026-03-01T18:00Z"),
        ("day", "2026-03-01T00:00Z"),
        ("week", "2026-02-23T00:00Z"),
    ],
)
def test_buckets_start_on_the_round_time_in_utc_and_weeks_on_monday(unit, start):
    in_india = at("2026-03-02T04:22:30+05:30")
    assert unit_and_bucket_starts(BucketUnit(unit), (SUNDAY_NIGHT, in_india)) == (unit, [at(start)])


def test_every_bucket_that_the_range_touches_is_present_and_its_end_is_inclusive():
    _, starts = unit_and_bucket_starts(BucketUnit.DAY, (SUNDAY_NIGHT, at("2026-03-04T00:00Z")))
    assert starts == [at(f"2026-03-0{day}T00:00Z") for day in (1, 2, 3, 4)]


def test_a_time_before_1970_is_in_its_own_week():
    landing = at("1969-07-20T20:17Z")
    assert unit_and_bucket_starts(BucketUnit.WEEK, (landing, landing))[1] == [at("1969-07-14T00:00Z")]


@pytest.mark.parametrize("span", [None, (SUNDAY_NIGHT, SUNDAY_NIGHT - timedelta(seconds=1))])
def test_no_range_or_a_reversed_one_has_no_bucket(span):
    assert unit_and_bucket_starts("auto", span)[1] == unit_and_bucket_starts(BucketUnit.DAY, span)[1] == []


@pytest.mark.parametrize(
    ("hours", "unit"), [(1, "minute"), (48, "hour"), (14 * 24, "6h"), (90 * 24, "day"), (9000, "week")]
)
def test_auto_follows_the_range(hours, unit):
    assert unit_and_bucket_starts("auto", (SUNDAY_NIGHT - timedelta(hours=hours), SUNDAY_NIGHT))[0] == unit


def test_a_unit_that_would_make_over_1500_buckets_is_refused():
    assert (
        len(unit_and_bucket_starts(BucketUnit.HOUR, (SUNDAY_NIGHT, SUNDAY_NIGHT + timedelta(hours=1499)))[1])
        == 1500
    )
    with pytest.raises(BadQueryError, match="1,501 buckets"):
        unit_and_bucket_starts(BucketUnit.HOUR, (SUNDAY_NIGHT, SUNDAY_NIGHT + timedelta(hours=1500)))


def test_auto_keeps_the_newest_1500_weeks_of_a_longer_range():
    span = at("1900-01-01T00:00Z"), SUNDAY_NIGHT
    _, starts = unit_and_bucket_starts("auto", span)
    assert (len(starts), starts[-1]) == (1500, at("2026-02-23T00:00Z"))
    assert (fits_the_bucket_limit(span), fits_the_bucket_limit((starts[0], SUNDAY_NIGHT))) == (False, True)
