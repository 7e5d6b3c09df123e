"""Which of an evaluator's scores are numbers, and which are categories."""

from runscore_domain.scores import category_scores, histogram_bin, numeric_scores


def test_numbers_of_any_size_count_and_booleans_count_as_one_and_zero():
    scores = {"tone": 0.5, "cost": -3, "big": 10**30, "passed": True, "leaked": False}
    assert numeric_scores(scores) == {"tone": 0.5, "cost": -3, "big": 1e30, "passed": 1, "leaked": 0}


def test_what_is_no_finite_number_is_in_no_statistic():
    others = ["0.5", None, [1], {"a": 1}, float("nan"), float("inf"), 10**400]
    assert (
        numeric_scores({str(place): value for place, value in enumerate(others)})
        == numeric_scores(None)
        == {}
    )


def test_a_text_of_up_to_256_bytes_is_a_category():
    scores = {"kind": "refund", "longest": "é" * 128, "remark": "é" * 129, "empty": "", "passed": True}
    assert category_scores(scores) == {"kind": "refund", "longest": "é" * 128}
    assert category_scores(None) == {}


def test_each_two_decimal_score_from_zero_to_one_has_a_bin_to_itself():
    scores = [hundredths / 100 for hundredths in range(101)]
    assert list(map(histogram_bin, scores)) == scores
