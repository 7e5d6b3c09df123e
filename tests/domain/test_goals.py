"""A session's goal is the user's first 200 characters."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from runscore_domain.goals import goal_and_digest, goal_rank, user_words_in_event


def goal_in(event_type, **payload):
    return user_words_in_event(event_type, json.dumps(payload))


def test_the_words_come_from_a_start_or_from_a_persons_input():
    assert goal_in("agent_start", goal="  Refund order 7\n") == "Refund order 7"
    assert goal_in("human_input", prompt="Which order?", response="Order 7") == "Order 7"


@pytest.mark.parametrize("content", ["Refund order 7", [{"type": "text", "text": "Refund order 7"}]])
def test_a_model_request_gives_its_first_user_message_that_has_words(content):
    said = [
        ("system", "Be polite."),
        ("assistant", "Hello."),
        ("user", " "),
        ("user", content),
        ("user", "Now!"),
    ]
    messages = [{"role": role, "content": words} for role, words in said]
    assert goal_in("model_request", messages=messages) == "Refund order 7"


@pytest.mark.parametrize(
    ("event_type", "payload"),
    [
        ("agent_start", {}),
        ("agent_start", {"goal": None}),
        ("agent_start", {"goal": " \n"}),
        ("model_request", {"messages": []}),
        ("model_request", {"messages": [{"role": "system", "content": "Be polite."}]}),
    ],
)
def test_an_event_with_no_words_of_the_user_gives_no_goal(event_type, payload):
    assert goal_in(event_type, **payload) is None


def test_a_goal_is_cut_at_200_characters_and_not_at_200_bytes():
    assert goal_and_digest("語" * 201)[0] == "語" * 200


def test_two_questions_under_one_long_template_differ_in_their_digests():
    first, again, other = (
        goal_and_digest("Answer politely. " * 20 + asked) for asked in ("Why?", "Why?", "How?")
    )
    assert first == again != other


def test_no_nul_reaches_the_database():
    assert "\0" not in goal_in("agent_start", goal="a\0b")


def test_the_earliest_event_is_asked_first_and_a_start_before_others_of_its_time():
    now = datetime(2026, 3, 1, tzinfo=UTC)
    assert goal_rank("model_request", now - timedelta(seconds=1)) < goal_rank("agent_start", now)
    assert goal_rank("agent_start", now) < min(goal_rank("human_input", now), goal_rank("model_request", now))
    assert goal_rank("model_response", now) is None
