"""When threshold and failure alerts start and end, as docs/how-to/alerts.md lists it."""

import pytest

from runscore_contracts.alerts import AlertKind, Ending
from runscore_contracts.analysis import Aggregate, ScoreStats, StatusCounts
from runscore_contracts.dashboards import Display
from runscore_contracts.measures import MeasureFields
from runscore_contracts.reading import MeasureRules
from runscore_domain.alerts import (
    AlertCondition,
    failure_rate_alert_states,
    is_key_watched,
    threshold_alert_states,
)


def threshold_check(avg, count=10, *, is_on=False, highest=1, **definition):
    stats = ScoreStats(key="tone", count=count, avg=avg, min=0, max=highest, p50=avg)
    reading = MeasureRules({"tone": MeasureFields(**definition)})
    return threshold_alert_states(
        Aggregate.model_construct(score_stats=[stats]), reading, ["tone"] if is_on else []
    ).get("tone")


def failure_check(**done_error_and_timeout):
    evaluators = {
        name: StatusCounts(done=done, error=error, timeout=timeout)
        for name, (done, error, timeout) in done_error_and_timeout.items()
    }
    overall = StatusCounts(
        **{
            field: sum(getattr(one, field) for one in evaluators.values())
            for field in StatusCounts.model_fields
        }
    )
    return failure_rate_alert_states(
        Aggregate.model_construct(evaluators=evaluators, status_counts=overall)
    ).get(None)


def test_a_red_average_of_five_evaluations_or_more_starts_an_alert():
    assert threshold_check(0.42, 310).message == (
        "tone averages 0.42 over 310 evaluations, past its threshold of 0.5, assuming that higher is better"
    )
    assert isinstance(threshold_check(0.42, 5), AlertCondition)
    assert threshold_check(0.42, 4) is None
    assert threshold_check(0.5) is Ending.RECOVERED


def test_where_lower_is_better_a_high_average_is_red_and_nothing_is_assumed():
    assert threshold_check(0.1, lower_is_better=True) is Ending.RECOVERED
    assert "assuming" not in threshold_check(0.6, lower_is_better=True).message


def test_an_alert_ends_only_when_one_run_could_not_move_the_score_back():
    assert isinstance(threshold_check(0.55, is_on=True), AlertCondition)
    assert threshold_check(0.65, is_on=True) is Ending.RECOVERED
    assert threshold_check(0.55, 100, is_on=True) is Ending.RECOVERED
    assert isinstance(threshold_check(0.45, is_on=True, lower_is_better=True), AlertCondition)


def test_a_score_with_no_scale_alerts_only_once_it_has_thresholds():
    assert not isinstance(threshold_check(0.2, highest=7), AlertCondition)
    assert isinstance(threshold_check(2, highest=7, green=5, amber=3), AlertCondition)


@pytest.mark.parametrize("counts", [(0, 3, 0), (12, 2, 1)])
def test_three_failures_that_are_a_fifth_start_an_alert(counts):
    assert isinstance(failure_check(default=counts), AlertCondition)


@pytest.mark.parametrize(
    ("counts", "ending"), [((13, 3, 0), Ending.RECOVERED), ((3, 2, 0), Ending.RECOVERED), ((2, 2, 0), None)]
)
def test_fewer_failures_are_a_recovery_once_three_were_scored(counts, ending):
    assert failure_check(default=counts) is ending


def test_a_sampled_evaluators_failures_are_not_lost_among_anothers_results():
    assert "3 of 3 evaluations by judge" in failure_check(default=(500, 0, 0), judge=(0, 3, 0)).message


def test_a_dashboard_watches_its_featured_scores_or_else_all():
    featured = Display(featured_keys=["tone"])
    assert is_key_watched(AlertKind.THRESHOLD, "tone", featured)
    assert not is_key_watched(AlertKind.REGRESSION, "cost", featured)
    assert is_key_watched(AlertKind.REGRESSION, "cost", Display())
    assert is_key_watched(AlertKind.FAILURES, None, featured)
