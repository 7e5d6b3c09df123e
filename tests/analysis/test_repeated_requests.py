"""One user who retries counts once in a comparison, the gate and an explanation."""

import pytest

from tests.support.api import event
from tests.support.evaluator import done
from tests.support.releases import CRASHES, obey, passes, release

SIDES = {"by": "release", "baseline": "old", "candidate": "new"}


def ask(api, name, replies, *, goal="Refund order 7", users=("ann",), release="new", every_secs=60, **fields):
    """Sends one run of the same question for each reply. The runs take the users in turn."""
    before, events = len(api.evaluations()), []
    for number, reply in enumerate(replies):
        at, session_id, user_id = 10 + number * every_secs, f"{name}-{number}", users[number % len(users)]
        events.append(
            event("agent_start", at, session_id, release=release, goal=goal, user_id=user_id, **fields)
        )
        events += [] if reply is CRASHES else [event("agent_end", at + 1, session_id, reply=reply)]
    api.add(*events)
    api.evaluated(before + sum(reply is not CRASHES for reply in replies))


@pytest.fixture
def all_passing(api, evaluator):
    obey(evaluator)
    release(api, "old", passes(100))
    release(api, "new", passes(100))


def test_ten_retries_are_one_unit_and_ten_users_are_ten(api, all_passing):
    ask(api, "retry", passes(10, 0), tags={"plan": "pro"})
    found = api.read("/v1/evaluations/compare", **SIDES)
    (score,) = found["scores"]
    assert (score["verdict"], found["gate"]["outcome"]) == ("no_clear_change", "pass")
    assert score["candidate"] == {"count": 110, "avg": pytest.approx(100 / 101), "tasks": 0, "pass_k": None}
    assert found["repeats"] == {"baseline": 0, "candidate": 9}
    assert api.read("/v1/explain", measure="passed")["findings"] == []

    ask(api, "many", passes(10, 0), goal="Cancel it", users=list("abcdefghij"), tags={"plan": "pro"})
    assert api.read("/v1/evaluations/compare", **SIDES)["gate"]["outcome"] == "worse"


def test_a_greeting_or_a_masked_question_is_a_retry_only_of_a_known_user(api, all_passing):
    ask(api, "known", passes(3), goal="Hello!")
    ask(api, "greeting", passes(5, 0), goal="Hello!", users=[None])
    ask(api, "masked", passes(5, 0), goal="Find the order of [email]", users=[None])
    found = api.read("/v1/evaluations/compare", **SIDES)
    assert (found["repeats"]["candidate"], found["gate"]["outcome"]) == (2, "worse")


def test_retries_that_crash_are_not_clearly_more_missing_runs(api, all_passing):
    ask(api, "retry", [CRASHES] * 10)
    found = api.read("/v1/evaluations/compare", **SIDES)
    assert (found["unscored"]["candidate"], found["gate"]["outcome"]) == (10, "pass")


def test_a_standing_instruction_is_no_retry_and_few_bursts_are_too_few(api, all_passing):
    ask(api, "a", passes(15), release="a", every_secs=1)
    ask(api, "b", passes(15, 0), release="b", every_secs=1)
    standing = api.read("/v1/evaluations/compare", by="release", baseline="a", candidate="b")
    assert (standing["gate"]["outcome"], standing["repeats"]["candidate"]) == ("worse", 0)
    (reason,) = api.read("/v1/evaluations/compare", **SIDES | {"baseline": "a"})["gate"]["reasons"]
    assert reason == "too few to tell: passed (15 runs against 100 runs, and a repeated request counts once)"


def test_a_burst_is_paired_with_itself_when_versions_are_compared(api, evaluator):
    evaluator.on_post = lambda _: done(passed=1) | {"evaluator_version": "v1"}
    release(api, "new", passes(30))
    ask(api, "retry", passes(10))
    evaluator.on_post = lambda call: (
        done(passed=call.json["session_id"][0] != "r") | {"evaluator_version": "v2"}
    )
    api.add(*(event("agent_end", 5000, one["session_id"]) for one in api.evaluations()))
    api.evaluated(80)
    (score,) = api.read("/v1/evaluations/compare", by="evaluator_version", baseline="v1", candidate="v2")[
        "scores"
    ]
    assert (score["paired"], score["verdict"]) == (True, "no_clear_change")
    assert (score["candidate"]["count"], score["difference"]) == (40, pytest.approx(-1 / 31))
