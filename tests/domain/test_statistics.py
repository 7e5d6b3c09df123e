"""The tests behind a comparison's verdicts, held against SciPy's own and against counting by hand."""

from decimal import Decimal
from statistics import mean, variance

import pytest
from scipy import stats

from runscore_domain.statistics import (
    Evidence,
    Moments,
    SideSample,
    UnitChange,
    are_sides_paired,
    compare_means,
)

SPREAD = [(number * 7 % 10) / 10 for number in range(30)]


def moments(values):
    exact = [Decimal(str(value)) for value in values]
    return Moments(len(exact), mean(exact), variance(exact))


def unpaired(baseline, candidate, key="quality"):
    middle = mean([*baseline, *candidate])

    def sample(values):
        return SideSample(moments(values), len(values), above=sum(value > middle for value in values))

    return Evidence(key, sample(baseline), sample(candidate))


def paired(baseline, candidate):
    pairs = list(zip(baseline, candidate, strict=True))
    return Evidence(
        "quality",
        *(SideSample(moments(values), len(values), tasks=len(values)) for values in (baseline, candidate)),
        differences=moments([new - old for old, new in pairs]),
        changes=[
            UnitChange(f"t{place}", "bot", old, new) for place, (old, new) in enumerate(pairs) if old != new
        ],
    )


def compared(evidence, lower_is_better=None):
    return compare_means([evidence], lambda _: lower_is_better)[0]


def shifted(values, by):
    return [value + by for value in values]


@pytest.mark.parametrize(
    ("shared", "sizes", "expected"), [(9, (10, 500), True), (8, (10, 10), False), (0, (0, 10), False)]
)
def test_sides_are_paired_if_they_share_nine_tenths_of_the_smaller(shared, sizes, expected):
    assert are_sides_paired(shared, *sizes) is expected


def test_unpaired_sides_get_welchs_interval_and_the_larger_of_welchs_and_students_p_values():
    candidate = [0.55 + value / 10 for value in SPREAD[:20]] * 3
    welch, student = (stats.ttest_ind(candidate, SPREAD, equal_var=pooled) for pooled in (False, True))
    for found, sign in (
        (compared(unpaired(SPREAD, candidate)), 1),
        (compared(unpaired(candidate, SPREAD)), -1),
    ):
        assert sorted(sign * end for end in found.interval) == pytest.approx(welch.confidence_interval())
        assert found.p_value == pytest.approx(max(welch.pvalue, student.pvalue))


def test_a_small_side_that_is_all_passes_does_not_pass_for_better():
    assert compared(unpaired([1] * 475 + [0] * 25, [1] * 20)).verdict == "no_clear_change"


def test_paired_sides_get_the_paired_t_test_and_list_the_tasks_that_changed():
    candidate = [SPREAD[0] + 0.1, SPREAD[1] - 0.5, SPREAD[2] - 0.2, *SPREAD[3:]]
    found, expected = compared(paired(SPREAD, candidate)), stats.ttest_rel(candidate, SPREAD)
    assert (found.p_value, *found.interval) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )
    assert (found.tasks, set(found.worse_tasks), found.better_tasks) == (30, {"t1", "t2"}, ["t0"])


@pytest.mark.parametrize(
    ("lower_is_better", "verdict"), [(None, "worse"), (False, "worse"), (True, "better")]
)
def test_a_fall_is_worse_unless_lower_is_better(lower_is_better, verdict):
    found = compared(unpaired(SPREAD, shifted(SPREAD, -0.5)), lower_is_better)
    assert (found.verdict, found.direction_assumed) == (verdict, lower_is_better is None)
    assert found.difference == pytest.approx(-0.5)


def test_p_values_are_adjusted_by_holms_method():
    shifts = {"clear": -0.5, "slight": -0.16, "none": -0.01}
    raw = [stats.ttest_ind(shifted(SPREAD, by), SPREAD).pvalue for by in shifts.values()]
    found = compare_means(
        [unpaired(SPREAD, shifted(SPREAD, by), key) for key, by in shifts.items()], lambda _: None
    )
    assert [one.p_value for one in found] == pytest.approx([3 * raw[0], 2 * raw[1], raw[2]])
    assert (found[1].interval[1] < 0, found[1].verdict) == (True, "no_clear_change")


@pytest.mark.parametrize(("size", "verdict"), [(19, "too_few"), (20, "no_clear_change")])
def test_no_change_is_said_only_of_twenty_units_a_side(size, verdict):
    assert compared(unpaired(SPREAD, SPREAD[:size])).verdict == verdict


def test_a_few_pairs_are_tested_by_every_flip_of_their_signs():
    six, five = (compared(paired([1] * size, [0] * size)) for size in (6, 5))
    assert (six.verdict, six.p_value) == ("worse", pytest.approx(2 / 2**6))
    assert five.verdict == "too_few"


def test_a_few_unpaired_runs_are_tested_by_fishers_test():
    four, three = (compared(unpaired([1] * size, [0] * size)) for size in (4, 3))
    assert (four.verdict, four.p_value) == ("worse", pytest.approx(2 / 70))
    assert three.verdict == "too_few"


def test_one_wild_value_does_not_hide_that_nearly_every_task_fell():
    found = compared(paired(SPREAD, [1000, *shifted(SPREAD[1:], -0.1)]))
    assert (found.verdict, found.p_value) == ("worse", pytest.approx(25 * stats.binomtest(1, 30).pvalue))


def test_values_that_do_not_vary_have_no_detectable_change():
    found = compared(unpaired([1] * 20, [1] * 20))
    assert (found.verdict, found.interval, found.detectable) == ("no_clear_change", (0, 0), None)


def test_a_score_on_one_side_only_has_no_difference():
    found = compared(Evidence("quality", SideSample(moments(SPREAD), 30), SideSample(Moments(), 0)))
    assert (found.difference, found.p_value, found.candidate.avg) == (None, None, None)


@pytest.mark.parametrize(
    ("tasks_by_trials_and_passes", "pass_k"),
    [
        ({(3, 3): 1, (3, 2): 1}, [5 / 6, 2 / 3, 1 / 2]),
        ({(2, 2): 9, (1, 0): 1}, [0.9, 1]),
        ({(2, 2): 8, (1, 0): 2}, [0.8]),
    ],
)
def test_pass_k_is_the_chance_that_k_trials_all_pass_while_nine_tenths_of_the_tasks_have_so_many(
    tasks_by_trials_and_passes, pass_k
):
    side = SideSample(moments(SPREAD), 30, trials=tasks_by_trials_and_passes)
    assert compared(Evidence("passed", side, side)).baseline.pass_k == pytest.approx(pass_k)
