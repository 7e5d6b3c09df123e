"""`python -m tests.support.planted` runs the same with more repeats, for the figures in the docs."""

import statistics

import numpy
import pytest

from runscore_domain.causes.conditions import RunCondition
from tests.support import planted


@pytest.mark.parametrize("question", planted.QUESTIONS)
@pytest.mark.slow
def test_a_planted_cause_comes_first(question):
    assert min(planted.share_found_first(question, cause, 30) for cause in planted.CAUSES) >= 0.9


@pytest.mark.parametrize("sides", [1, 2])
@pytest.mark.slow
def test_noise_seldom_gives_a_finding(sides):
    assert (
        statistics.mean(planted.share_with_a_finding_in_noise(kind, sides, 60) for kind in planted.NOISE)
        <= 0.05
    )


def test_a_fall_everywhere_is_put_down_to_no_slice():
    chance = numpy.random.default_rng(3)
    sides = ([planted.simulated_slice(chance, 1000, rate=rate) for rate in (0.85, 0.6)] for _ in range(60))
    assert sum(bool(planted.findings(*one)) for one in sides) <= 3


def test_what_all_of_the_candidate_has_is_named_after_the_slice_that_got_worse():
    chance = numpy.random.default_rng(4)
    old, new = (planted.simulated_slice(chance, 4000, cause) for cause in (None, "tool"))
    new.members[RunCondition("release", "2")] = range(4000)
    assert [one.title for one in planted.findings(old, new)] == [
        "Runs that call refund",
        "Runs of the release 2",
    ]
