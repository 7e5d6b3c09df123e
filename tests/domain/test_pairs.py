"""How a score agrees with people's labels, as docs/how-to/labels.md defines it."""

from datetime import UTC, datetime

import pytest

from runscore_domain.labels.pairs import LabelAnswer, ScoreLabelPair, ScoreLabelPairs, default_pass_threshold
from runscore_domain.labels.samples import DrawnRun, ScoredTotals

NOW = datetime(2026, 3, 1, tzinfo=UTC)


def pair(score, *values, source="reviewer", session_id="s1"):
    return ScoreLabelPair(session_id, score, 1, "v1", [LabelAnswer(value, source) for value in values])


def agreement(pairs, passes_in_a_thousand=500, drawn=()):
    scored = {"v1": {0: ScoredTotals(1000, passes_in_a_thousand, passes_in_a_thousand)}}
    runs = [DrawnRun([one.mean_label], NOW, {"v1": one.score}, frozenset(["v1"])) for one in drawn]
    return ScoreLabelPairs("reward", "ok", 0.5, 0.5, [*drawn, *pairs], runs).measure_agreement(scored)


def table(both_pass, score_only, label_only, both_fail):
    cells = {(1, 1): both_pass, (1, 0): score_only, (0, 1): label_only, (0, 0): both_fail}
    return [pair(*cell) for cell, count in cells.items() for _ in range(count)]


def test_counts_agreement_and_kappa_follow_from_the_four_cells():
    found = agreement(table(80, 20, 10, 90), 520)
    assert dict(found.counts) == {"both_pass": 80, "score_only": 20, "label_only": 10, "both_fail": 90}
    assert (found.pairs, found.agreement, found.kappa, found.score_rate) == pytest.approx(
        (200, 0.85, 0.7, 0.52)
    )
    assert (found.labels_to_halve, found.corrected, found.between_people) == (600, None, None)


def test_a_value_at_the_threshold_passes_and_so_does_an_even_split():
    assert dict(agreement([pair(0.5, 1, 0)]).counts)["both_pass"] == 1
    assert dict(agreement([pair(0.49, 1, 0, 0)]).counts)["both_fail"] == 1


def test_the_corrected_rate_weights_peoples_rates_by_how_many_runs_the_score_passes():
    found = agreement(table(0, 50, 0, 0), 900, drawn=table(8, 2, 1, 9)).corrected
    assert (found.rate, found.labels) == (pytest.approx(0.9 * 0.8 + 0.1 * 0.1), 20)
    assert found.interval[0] < found.rate < found.interval[1]


def test_under_twenty_random_labels_correct_no_rate():
    assert agreement(table(50, 0, 0, 50), drawn=table(8, 2, 1, 8)).corrected is None


def test_people_are_held_against_each_other_by_the_first_two_who_are_not_end_users():
    found = agreement([pair(1, 1, 1, 0), pair(1, 1, 0), pair(1, 1), pair(1, 1, 0, source="user")])
    assert (found.between_people.pairs, found.between_people.agreement) == (2, 0.5)


@pytest.mark.parametrize(
    ("values", "threshold"), [([], 0.5), ([1, 1], 0.5), ([0.7, 0.9], 0.5), ([4, 5], 3), ([0, 4, 10], 5)]
)
def test_the_default_threshold_is_the_middle_of_the_scale(values, threshold):
    assert default_pass_threshold(values) == threshold


def test_a_third_of_the_sessions_are_kept_aside_whatever_their_scores_and_labels():
    def kept_aside(value):
        return [pair(value, value, session_id=f"s{number}").is_kept_aside for number in range(3000)]

    assert kept_aside(0) == kept_aside(1)
    assert sum(kept_aside(0)) == pytest.approx(1000, abs=80)
