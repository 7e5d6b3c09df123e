from itertools import product
from statistics import fmean

import pytest
from scipy.stats import spearmanr

from runscore_contracts.queries.filters import SessionFilter
from runscore_domain.labels import figures
from runscore_domain.labels.slices import is_slice_within, narrowed_by_evaluator_filters
from tests.support import biased


@pytest.fixture
def fewer_draws(monkeypatch):
    monkeypatch.setattr(figures, "DRAWS", 500)


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_draws")
def test_the_corrected_interval_covers_the_truth_under_a_biased_judge():
    covered = [
        fmean(biased.coverage(biased.nothing_changes, *case, 60)) for case in product(biased.RATES, (20, 50))
    ]
    assert min(covered) >= 0.85
    assert fmean(covered) >= 0.93
    for change in (biased.nothing_changes, biased.new_runs_get_the_new_version):
        assert biased.coverage_for_grades(change, 50, 80) >= 0.9


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize("change", biased.CHANGES[:-1])
def test_it_covers_the_truth_when_versions_change_and_runs_fail_or_are_skipped(change):
    covered = biased.coverage(change, 0.9, 100, 100)
    assert (len(covered) >= 95, fmean(covered) >= 0.9) == (True, True)


def test_no_rate_is_given_for_runs_that_got_much_worse_after_the_draw():
    assert biased.coverage(biased.later_runs_are_worse, 0.9, 50, 10) == []


@pytest.mark.usefixtures("fewer_draws")
def test_with_a_good_judge_it_is_narrower_than_from_the_labels_alone():
    for case in product(biased.RATES, biased.LABELS):
        assert biased.width_against_labels_alone(*case, 10) < 1, case


@pytest.mark.parametrize(
    ("drawn_from", "filters", "both"),
    [
        ({"release": ["1"]}, {"agent_id": ["a"]}, {"release": ["1"], "agent_id": ["a"]}),
        ({"agent_id": ["a,b"]}, {"agent_id": ["b", "c"]}, {"agent_id": ["b"]}),
        ({"tag": ["k:1", "k:2", "j:1"]}, {"tag": ["k:2", "i:1"]}, {"tag": ["k:2", "j:1", "i:1"]}),
        ({"with_tool": ["a"]}, {"with_tool": ["b"]}, {"with_tool": ["a", "b"]}),
        ({"tool": ["a", "b"]}, {"tool": ["b", "c"]}, {"tool": ["a", "b"]}),
    ],
)
def test_a_draws_slice_takes_in_the_evaluators_filters(drawn_from, filters, both):
    assert narrowed_by_evaluator_filters(drawn_from, filters) == both


def test_kappa_has_an_interval_even_where_nothing_disagrees_and_none_where_nothing_varies():
    few = figures.measure_verdict_agreement([(True, True)] * 5 + [(False, False)] * 5)
    assert (few.kappa, few.kappa_interval[0] < 0.7, few.kappa_interval[1]) == (1, True, 1)
    assert (
        figures.measure_verdict_agreement([(True, True)] * 9).kappa,
        figures.measure_verdict_agreement([]).agreement,
    ) == (None, None)


def test_the_best_threshold_and_the_correlation_are_of_graded_scores():
    scores, labels = [0.1, 0.6, 0.6, 0.7, 0.8, 0.9], [0, 0, 0.25, 0, 1, 0.75]
    assert dict(figures.best_threshold(scores, [one >= 0.5 for one in labels])) == {
        "threshold": 0.8,
        "kappa": 1,
    }
    assert figures.spearman_correlation(scores, labels) == pytest.approx(spearmanr(scores, labels).statistic)
    assert (
        figures.spearman_correlation([0, 1, 1], [0, 1, 0])
        is figures.best_threshold([0, 1], [False, True])
        is None
    )


@pytest.mark.parametrize(
    ("inner", "outer"),
    [
        ({"release": "1"}, {}),
        ({"release": "1", "tool": "a"}, {"release": "1,2"}),
        ({"tag": ["plan:pro", "k:v"]}, {"tag": ["plan:pro", "plan:free"]}),
        ({"with_tool": ["a", "b"]}, {"with_tool": "a"}),
        ({"score_filters": "q:0..0.2"}, {"score_filters": "q:..0.5"}),
        ({"ts_from": "2026-02-01", "ts_to": "2026-03-01"}, {"ts_from": "2026-01-01"}),
        ({"unpriced": True}, {}),
    ],
)
def test_a_slice_is_within_a_wider_one_and_not_the_other_way_round(inner, outer):
    inner, outer = SessionFilter(**inner), SessionFilter(**outer)
    assert (is_slice_within(inner, outer), is_slice_within(inner, inner), is_slice_within(outer, inner)) == (
        True,
        True,
        False,
    )
