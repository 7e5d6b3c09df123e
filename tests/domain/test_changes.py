"""The detector behind a regression alert, as docs/how-to/alerts.md describes it."""

import numpy
import pytest
from scipy.stats import chi2_contingency

from runscore_domain.changes import fall_log_likelihood_ratio, find_fall, has_recovered, mark_poor_runs


def test_the_evidence_is_the_log_likelihood_ratio_of_a_rise_in_poor_runs():
    g_test = chi2_contingency([[6, 4], [10, 80]], correction=False, lambda_="log-likelihood")
    assert fall_log_likelihood_ratio(6, 10, 16, 100) == pytest.approx(g_test.statistic / 2)
    assert fall_log_likelihood_ratio(0, 10, 16, 100) == 0


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_poor_runs_of_a_pass_or_fail_score_are_its_failures(share):
    values = numpy.array([1.0] * 97 + [0.0] * 3)
    assert list(mark_poor_runs(values, share)) == list(1 - values)


def test_a_fall_is_found_with_its_length_and_its_two_means():
    assert find_fall([1] * 100 + [0] * 15, 1) == pytest.approx((1, 0, 15))


@pytest.mark.parametrize(
    "values",
    [[], [1] * 200, [0] * 100 + [1] * 15, [1, 0] * 100, [1] * 100 + [0], [-1] * 100 + [-1e9]],
    ids=["no run", "steady", "a rise", "steady noise", "one failure", "one huge cost"],
)
def test_these_are_no_fall(values):
    assert find_fall(values, None) is None


@pytest.mark.parametrize(
    ("before", "after", "span", "is_told"),
    [(0.5, 0.48, 1, False), (0.5, 0.46, 1, True), (200, 195, None, False), (200, 193, None, True)],
)
def test_a_fall_must_be_three_percent_of_the_scale_or_else_of_the_mean(before, after, span, is_told):
    assert (find_fall([before] * 100 + [after] * 22, span) is not None) == is_told


def test_only_the_latest_three_thousand_runs_are_read():
    assert find_fall([0] * 5000 + [1] * 2990 + [0] * 10, 1) == pytest.approx((1, 0, 10))


@pytest.mark.parametrize(
    ("values_since", "expected"),
    [([0.9] * 29, False), ([0.88] * 30, True), ([0.86] * 30, False), ([0] * 500 + [0.9] * 100, True)],
)
def test_recovery_takes_thirty_runs_and_the_last_hundred_within_three_percent(values_since, expected):
    assert has_recovered(values_since, 0.9, 1) is expected
