"""Which run each reviewer gets next: different runs for each, and every fifth for both."""

from datetime import UTC, datetime, timedelta

from runscore_domain.labels.reviews import ReviewTurn, next_place_to_review

NOW = datetime(2026, 3, 1, 10, tzinfo=UTC)


def turn(place, author, state="answered", minutes_ago=0):
    return ReviewTurn(place, author, state, NOW - timedelta(minutes=minutes_ago))


def test_reviewers_share_out_the_runs_and_every_fifth_goes_to_two_of_them():
    turns = []
    for author in ["ann", "bob", "cy"] * 10:
        if (place := next_place_to_review(range(15), turns, author, NOW)) is not None:
            turns.append(turn(place, author))
    authors = [[one.author for one in turns if one.place == place] for place in range(15)]
    assert list(map(len, authors)) == [len(set(names)) for names in authors] == [2, 1, 1, 1, 1] * 3


def test_a_reviewer_comes_back_to_the_run_that_they_have_open_unless_it_was_deleted():
    turns = [turn(3, "ann", "held", minutes_ago=600)]
    assert next_place_to_review([1, 2, 3], turns, "ann", NOW) == 3
    assert next_place_to_review([1, 2], turns, "ann", NOW) == 1


def test_a_skipped_run_goes_to_another_reviewer_and_not_back():
    turns = [turn(1, "ann", "skipped")]
    assert (next_place_to_review([1], turns, "ann", NOW), next_place_to_review([1], turns, "bob", NOW)) == (
        None,
        1,
    )


def test_a_run_that_another_has_open_comes_last_until_they_have_left_it_for_long():
    assert next_place_to_review([1, 2], [turn(1, "ann", "held")], "bob", NOW) == 2
    assert next_place_to_review([1, 2], [turn(1, "ann", "held"), turn(2, "bob")], "bob", NOW) == 1
    assert next_place_to_review([1, 2], [turn(1, "ann", "held", minutes_ago=60)], "bob", NOW) == 1
