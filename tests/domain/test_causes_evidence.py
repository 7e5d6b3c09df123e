"""How surely some runs are worse than the rest, as docs/how-to/causes.md describes the test."""

import numpy
import pytest
from scipy.stats import chi2_contingency

from runscore_domain.causes.evidence import Outcomes


def outcomes_and_masks(inside, rest, trials=1):
    """With `trials`, each value stands for a task that is run so often, with the same result each time."""
    values = numpy.array([*inside, *rest], dtype=float)
    is_inside = (numpy.arange(len(values)) < len(inside)).repeat(trials)
    return Outcomes(values.repeat(trials), numpy.arange(len(values)).repeat(trials)), is_inside, ~is_inside


def p_value(inside, rest, trials=1):
    outcomes, *masks = outcomes_and_masks(inside, rest, trials)
    return outcomes.gap_p_value(*masks)


def interval(inside, rest, trials=1):
    outcomes, *masks = outcomes_and_masks(inside, rest, trials)
    return outcomes.gap_interval(*masks)


WORSE, USUAL = [1] * 10 + [0] * 10, [1] * 80 + [0] * 20


def test_for_a_pass_or_fail_score_it_is_the_g_test():
    g_test = chi2_contingency([[10, 10], [80, 20]], correction=False, lambda_="log-likelihood")
    assert p_value(WORSE, USUAL) == pytest.approx(g_test.pvalue, rel=0.02)


@pytest.mark.parametrize(
    ("inside", "rest"), [(USUAL, WORSE), (USUAL, USUAL), ([], USUAL), (WORSE, []), ([1], [1])]
)
def test_runs_that_are_no_worse_or_have_nothing_beside_them_are_no_evidence(inside, rest):
    assert p_value(inside, rest) == 1


def test_repeating_each_task_with_the_same_result_adds_no_evidence():
    assert p_value(WORSE, USUAL, trials=4) == pytest.approx(p_value(WORSE, USUAL))
    assert interval(WORSE, USUAL, trials=4) == pytest.approx(interval(WORSE, USUAL), abs=0.02)


def test_neither_one_huge_cost_nor_a_few_failures_among_many_are_clear():
    assert p_value([-1] * 49 + [-1e6], [-1] * 50) > 0.05
    assert p_value([0] * 2, [1, 0] * 100) > 0.05


def test_the_interval_is_centred_on_the_gap_and_is_no_point_even_where_nothing_varies():
    low, high = interval(WORSE, USUAL)
    assert ((low + high) / 2, high < 0) == (pytest.approx(-0.3), True)
    low, high = interval([0] * 5, [1] * 50)
    assert low == -1 < high


def test_the_interval_of_a_pass_rates_gap_does_not_pass_one():
    assert interval([0] * 5, [1] * 95 + [0] * 2)[0] == -1
