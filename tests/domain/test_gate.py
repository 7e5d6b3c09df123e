"""The gate's outcomes, as docs/how-to/regressions.md lists them."""

import pytest

from runscore_contracts.causes import Spend
from runscore_contracts.comparisons import Gaps, PerSide, RunsWithoutTask, ScoreComparison, Side
from runscore_contracts.queries.reports import CompareQuery
from runscore_domain.gate import decide_gate, withdraw_cost_verdict_if_unpriced


def sides(baseline, candidate):
    return PerSide(baseline=baseline, candidate=candidate)


def score(key="quality", verdict="no_clear_change", means=(0.8, 0.8), runs=(100, 100), **fields):
    baseline, candidate = (Side(count=count, avg=mean) for count, mean in zip(runs, means, strict=True))
    usual = {"scored": sides(*runs), "paired": False, "lower_is_better": False, "direction_assumed": False}
    return ScoreComparison(
        key=key,
        verdict=verdict,
        baseline=baseline,
        candidate=candidate,
        difference=means[1] - means[0],
        **usual | fields,
    )


def gaps(failed=(0, 0), unscored=(0, 0), expected=(100, 100)):
    return Gaps(
        sessions=sides(expected[0] - unscored[0], expected[1] - unscored[1]),
        failed=sides(*failed),
        unscored=sides(*unscored),
        expected=sides(*expected),
        missing=sides(failed[0] + unscored[0], failed[1] + unscored[1]),
    )


def gate(
    *scores,
    not_compared=None,
    overall=None,
    evaluators=None,
    keys_left_out=0,
    unpriced=(),
    runs=None,
    filters=(),
    **asked,
):
    overall = overall or gaps()
    query = CompareQuery(by="release", baseline="1", candidate="2", **asked)
    evaluators = evaluators or {"default": overall}
    return decide_gate(
        list(scores),
        not_compared or {},
        overall,
        evaluators,
        query,
        keys_left_out,
        list(unpriced),
        runs or overall.expected,
        {"default": filters},
    )


@pytest.mark.parametrize("verdict", ["no_clear_change", "better"])
def test_a_candidate_that_is_no_worse_passes_with_no_reason(verdict):
    found = gate(score(verdict=verdict))
    assert (found.outcome, found.reasons) == ("pass", [])


@pytest.mark.parametrize("is_assumed", [False, True])
def test_a_worse_score_fails_with_its_means_and_says_if_its_direction_is_assumed(is_assumed):
    found = gate(
        score("tone", "better"), score("quality", "worse", (0.85, 0.45), direction_assumed=is_assumed)
    )
    (reason,) = found.reasons
    assert found.outcome == "worse"
    assert all(words in reason for words in ("quality", "0.85", "0.45"))
    assert ("higher is better" in reason) == is_assumed


def test_a_worse_score_comes_before_every_doubt():
    found = gate(score("tone", "too_few"), score("quality", "worse"), not_compared={"old": "only_baseline"})
    assert (found.outcome, len(found.reasons)) == ("worse", 1)


@pytest.mark.parametrize(
    ("not_compared", "empty_side"),
    [
        ({}, "baseline"),
        ({"quality": "only_candidate"}, "baseline"),
        ({"quality": "only_baseline"}, "candidate"),
        ({"kind": "not_a_number"}, "baseline"),
    ],
)
def test_a_side_with_no_score_is_empty_even_if_all_of_the_candidate_failed(not_compared, empty_side):
    found = gate(not_compared=not_compared, overall=gaps(failed=(0, 100)))
    assert found.outcome == "empty"
    assert f"the {empty_side} has no score" in found.reasons[0]


@pytest.mark.parametrize(
    ("missing", "outcome"),
    [
        ({"failed": (0, 2)}, "pass"),
        ({"failed": (0, 9)}, "worse"),
        ({"unscored": (0, 9)}, "worse"),
        ({"failed": (10, 10)}, "pass"),
        ({"failed": (11, 11)}, "cannot_tell"),
        ({"failed": (6, 6), "unscored": (5, 5)}, "cannot_tell"),
        ({"failed": (40, 0)}, "pass"),
    ],
)
def test_clearly_more_missing_runs_fail_and_over_a_tenth_cannot_tell(missing, outcome):
    assert gate(score(), overall=gaps(**missing)).outcome == outcome


def test_a_sampled_evaluator_cannot_fail_unseen_among_the_results_of_another():
    evaluators = {"default": gaps(expected=(1000, 1000)), "judge": gaps(failed=(3, 3), expected=(10, 10))}
    overall = gaps(failed=(3, 3), expected=(1000, 1000))
    found = gate(score(runs=(1000, 1000)), overall=overall, evaluators=evaluators)
    assert found.outcome == "cannot_tell"
    assert ["judge" in reason for reason in found.reasons] == [True]


@pytest.mark.parametrize(
    ("doubt", "named"),
    [
        ({"not_compared": {"tone": "only_baseline"}}, "tone"),
        ({"lower_is_better": ["cots"]}, "cots"),
        ({"featured_keys": ["qualty"]}, "qualty"),
        ({"keys_left_out": 7}, "7"),
        ({"unpriced": ["a model has no price"]}, "no price"),
    ],
)
def test_each_doubt_keeps_an_unchanged_candidate_from_passing_and_is_named(doubt, named):
    found = gate(score(), **doubt)
    assert found.outcome == "cannot_tell"
    assert [named in reason for reason in found.reasons] == [True]


def test_too_few_runs_cannot_tell():
    assert gate(score(), score("tone", "too_few")).outcome == "cannot_tell"


def test_a_new_score_or_a_text_score_is_no_doubt():
    assert gate(score(), not_compared={"new": "only_candidate", "kind": "not_a_number"}).outcome == "pass"


@pytest.mark.parametrize(
    ("with_the_score", "results", "outcome"),
    [
        ((1000, 900), 1000, "pass"),
        ((1000, 899), 1000, "cannot_tell"),
        ((500, 500), 1000, "pass"),
        ((20, 17), 20, "pass"),
    ],
)
def test_a_score_whose_share_of_the_results_clearly_fell_by_over_ten_points_cannot_tell(
    with_the_score, results, outcome
):
    assert gate(score(runs=with_the_score), overall=gaps(expected=(results, results))).outcome == outcome


def test_all_tasks_allows_no_task_of_the_baseline_to_be_missing():
    one_short = score(paired=True, tasks=99, unpaired_tasks=sides(1, 0))
    assert gate(one_short).outcome == "pass"
    assert gate(one_short, all_tasks=True).outcome == "cannot_tell"


@pytest.mark.parametrize(
    ("lacking", "paired", "asked", "outcome"),
    [
        (10, True, {}, "pass"),
        (11, True, {}, "cannot_tell"),
        (75, True, {"some_tasks": True}, "pass"),
        (1, True, {"some_tasks": True, "all_tasks": True}, "cannot_tell"),
        (50, False, {}, "pass"),
        (50, False, {"all_tasks": True}, "cannot_tell"),
    ],
)
def test_a_paired_candidate_may_lack_a_tenth_of_the_tasks_unless_told_otherwise(
    lacking, paired, asked, outcome
):
    partial = score(paired=paired, tasks=100 - lacking if paired else None, unpaired_tasks=sides(lacking, 0))
    assert gate(partial, **asked).outcome == outcome


def test_a_side_with_no_run_is_told_from_one_that_no_evaluator_covers():
    lacking = {"not_compared": {"quality": "only_baseline"}, "overall": gaps(expected=(100, 0))}
    assert 'no run in view has the release "2"' in gate(**lacking).reasons[0]
    assert "no evaluator covers its 40 runs" in gate(**lacking, runs=sides(100, 40)).reasons[0]


@pytest.mark.parametrize(("failed_tasks", "outcome"), [(10, "pass"), (11, "cannot_tell")])
def test_a_baseline_with_no_score_on_over_a_tenth_of_its_tasks_cannot_tell(failed_tasks, outcome):
    shared = 100 - failed_tasks
    paired = score(runs=(shared, 100), paired=True, tasks=shared, unpaired_tasks=sides(0, failed_tasks))
    assert gate(paired, overall=gaps(failed=(failed_tasks, 0))).outcome == outcome


@pytest.mark.parametrize(
    ("runs", "is_worse", "outcome"),
    [(10, False, "pass"), (11, False, "cannot_tell"), (10, True, "cannot_tell")],
)
def test_runs_that_pairing_leaves_out_are_a_doubt_if_worse_or_over_a_tenth(runs, is_worse, outcome):
    side = Side(count=runs, avg=0.5)
    left_out = RunsWithoutTask(baseline=side, candidate=side, is_worse=is_worse)
    assert gate(score(paired=True, tasks=100 - runs, runs_without_task=left_out)).outcome == outcome


def spend(unpriced):
    unknown = dict.fromkeys(["cost_usd", "cost_per_success_usd", "p50_secs", "p95_secs"])
    counts = {"priced_sessions": 100 - unpriced, "unpriced_sessions": unpriced, "unpriced_calls": unpriced}
    return Spend(sessions=100, successes=0, **counts, **unknown)


@pytest.mark.parametrize(
    ("unpriced", "verdict", "verdict_after", "is_doubted"),
    [
        ((0, 0), "better", "better", False),
        ((10, 10), "better", "better", False),
        ((11, 11), "better", "too_few", True),
        ((0, 9), "better", "too_few", True),
        ((9, 0), "worse", "too_few", True),
        ((0, 50), "worse", "worse", True),
    ],
)
def test_unpriced_runs_take_away_the_costs_verdict_unless_it_is_worse_than_a_priced_baseline(
    unpriced, verdict, verdict_after, is_doubted
):
    cost, quality = score("run/cost_usd", verdict), score("quality", verdict)
    reasons = withdraw_cost_verdict_if_unpriced([cost, quality], *map(spend, unpriced))
    assert (cost.verdict, quality.verdict, bool(reasons)) == (verdict_after, verdict, is_doubted)


def test_runs_that_fell_outside_a_filter_on_what_they_did_leave_it_unable_to_tell():
    thinned = {"overall": gaps(expected=(95, 50)), "runs": sides(100, 100)}
    assert gate(score(runs=(95, 50)), filters=["outcome"], **thinned).reasons == [
        "the filter of default on outcome covers less of the candidate: 50 of 100 runs, against 95 of 100"
    ]
    assert gate(score(runs=(95, 50)), filters=["agent_id"], **thinned).outcome == "pass"
