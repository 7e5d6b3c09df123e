"""The waits that are too long to sit through."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from runscore_domain.next_step import poll_interval, retry_delay
from runscore_runtime.evaluator_client.client import Reply
from runscore_runtime.evaluator_client.replies import classify


@pytest.mark.parametrize(("failures", "middle"), [(1, 2), (2, 4), (3, 8), (9, 512)])
def test_a_retry_waits_two_seconds_doubling_give_or_take_a_fifth(failures, middle):
    delays = [retry_delay(failures, 0) for _ in range(500)]
    assert middle * 0.8 <= min(delays) < middle * 0.9
    assert middle * 1.1 < max(delays) <= middle * 1.2


def test_no_retry_waits_over_half_an_hour():
    assert retry_delay(12, 0) == retry_delay(100_000, 0) == retry_delay(1, float("inf")) == 1800


def test_retry_after_counts_only_when_it_is_longer():
    assert retry_delay(1, 90) == 90
    assert retry_delay(5, 1) > 25


def test_a_wait_scale_leaves_what_the_evaluator_asks_for():
    assert retry_delay(1, 3, wait_scale=0.01) == poll_interval(3, wait_scale=0.01) == 3


def test_retry_after_may_be_a_date():
    header = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    assert 500 < classify(Reply(503, "", False, header), None).retry_after_secs <= 600


@pytest.mark.parametrize(("asked", "used"), [(-3, 1), (0, 1), (2.5, 2.5), (86_400, 3600)])
def test_a_poll_interval_is_clamped(asked, used):
    assert poll_interval(asked, 30) == used
