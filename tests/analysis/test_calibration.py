"""Short forms of the simulations whose figures are in docs/how-to/regressions.md."""

import pytest

from tests.support import steady
from tests.support.traffic import KINDS, Traffic

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("kind", steady.KINDS)
def test_of_equal_sides_at_most_about_one_in_twenty_gets_a_false_verdict(kind):
    designs = steady.DESIGNS.values()
    assert (
        0.02
        < max(steady.false_verdict_rate(kind, sizes, **more, repeats=500) for sizes, more in designs)
        < 0.075
    )


def test_a_suite_fails_if_four_of_its_tasks_break_and_rarely_if_it_is_only_flaky():
    assert steady.share_of_suites_that_fail(broken=4, flaky=4, trials=3, repeats=200) > 0.95
    assert steady.share_of_suites_that_fail(broken=0, flaky=12, trials=3, repeats=500) < 0.05


@pytest.mark.parametrize("kind", KINDS[1:])
def test_steady_months_rarely_have_an_alert(kind):
    assert Traffic(kind, scores=1).share_of_months_with_a_false_alert(3) == 0


def test_a_fall_from_nine_tenths_to_seven_is_seen_within_ninety_runs():
    assert Traffic("even").median_runs_to_see_a_fall(7) <= 90
