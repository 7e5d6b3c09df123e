"""Which runs are one burst of a repeated request."""

from datetime import timedelta

import pytest

from runscore_domain.bursts import Request, first_places_of_bursts, may_form_bursts
from tests.support.api import START

CASES = {
    "one user retries": ([(0, "q", "ann"), (1, "other", "ann"), (2, "q", "ann")], [0, 1, 0]),
    "two users ask the same": ([(0, "q", "ann"), (1, "q", "bob"), (2, "q", "ann")], [0, 1, 0]),
    "no user is named": ([(0, "q", None), (1, "q", None)], [0, 0]),
    "a user is named once": ([(0, "q", "ann"), (1, "q", None)], [0, 0]),
    "an unnamed run joins no two users": ([(0, "q", None), (1, "q", "ann"), (2, "q", "bob")], [0, 0, 2]),
    "an hour runs from the first": (
        [(0, "q", None), (59, "q", None), (61, "q", None), (62, "q", "ann")],
        [0, 0, 2, 2],
    ),
    "across the full hour": ([(59, "q", "ann"), (61, "q", "ann")], [0, 0]),
    "no question": ([(0, None, "ann"), (1, None, "ann")], [0, 1]),
}


@pytest.mark.parametrize(("runs", "firsts"), CASES.values(), ids=CASES)
def test_a_burst_has_one_question_and_no_differing_user_within_an_hour(runs, firsts):
    requests = [Request(START + timedelta(minutes=at), question, user) for at, question, user in runs]
    assert first_places_of_bursts(requests) == firsts


def test_a_question_that_is_over_half_of_the_slice_forms_no_burst():
    assert (may_form_bursts(50, 100), may_form_bursts(51, 100)) == (True, False)
