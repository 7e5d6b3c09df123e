"""The exact test within tasks, held against SciPy and against trying every way."""

from itertools import chain, combinations, product

import pytest
from scipy import stats

from runscore_domain.within_tasks import TrialValues, within_tasks_p_value


def p_value_for_a_fall(*groups):
    """Each group is the baseline's number of trials, and a list of values for each task."""
    flat = [TrialValues(old, len(tasks[0]) - old, list(chain(*tasks))) for old, tasks in groups]
    return within_tasks_p_value(flat, has_risen=False)


def test_for_one_task_it_is_fishers_test():
    expected = 2 * stats.fisher_exact([[8, 2], [2, 5]], alternative="greater").pvalue
    assert p_value_for_a_fall((10, [[1] * 8 + [0] * 2 + [1] * 2 + [0] * 5])) == pytest.approx(expected)


def test_it_gives_the_share_of_all_the_ways_to_deal_each_tasks_trials_to_the_sides():
    def points(values, candidate):
        fall = sum(values) / 2 - sum(candidate)
        return fall * abs(fall)

    tasks = [[1, 1, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0], [1, 0, 0, 1, 1, 0], [1, 1, 1, 1, 0, 0]]
    each = [[points(values, dealt) for dealt in combinations(values, 3)] for values in tasks]
    totals, observed = list(map(sum, product(*each))), sum(points(values, values[3:]) for values in tasks)
    expected = 2 * sum(total >= observed for total in totals) / len(totals)
    assert p_value_for_a_fall((3, tasks)) == pytest.approx(expected, rel=0.1)


def test_tasks_that_were_mended_weigh_against_those_that_broke():
    broke, mended = [1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]
    assert p_value_for_a_fall((3, [broke] * 4)) == pytest.approx(2 / 20**4)
    assert p_value_for_a_fall((3, [broke] * 10 + [mended] * 9)) > 0.05


@pytest.mark.parametrize(("fell", "rose"), [(215, 175), (1100, 1000)])
def test_for_single_trials_it_is_the_sign_test_at_any_size(fell, rose):
    found = p_value_for_a_fall((1, [[1, 0]] * fell + [[0, 1]] * rose))
    assert found == pytest.approx(stats.binomtest(fell, fell + rose).pvalue, rel=0.01)


def test_a_large_fall_of_a_few_tasks_outweighs_the_small_noise_of_the_rest():
    noise = [[0.88, 0.9, 0.89, 0.92, 0.91, 0.93], [0.92, 0.91, 0.93, 0.88, 0.9, 0.89]] * 14
    assert p_value_for_a_fall((3, [[0.9, 0.9, 0.9, 0.1, 0.1, 0.1]] * 4 + noise)) < 0.001


@pytest.mark.parametrize("values", [[0] * 4, [0.1] * 6, [0, 0, 1, 1], [-1.7e308, -1.7e308, 1.7e308, 1.7e308]])
def test_equal_values_and_a_rise_are_no_evidence_of_a_fall(values):
    assert p_value_for_a_fall((2, [values] * 30)) == 1
