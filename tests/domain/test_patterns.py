"""Loops and unanswered calls, as docs/how-to/causes.md defines them."""

from datetime import UTC, datetime, timedelta

import pytest

from runscore_contracts.conversation.steps import EventMark
from runscore_domain.patterns import find_failure_patterns, may_have_failure_patterns, tool_input_checksum

LOOP = [("loop", "search")]


def call(given="order 7", result="none", tool="search", agent="bot"):
    """Returns a call's events. With `result=None` it has no result, and with `given=None` no recorded input."""
    use = [("tool_use", agent, tool, given)]
    return use if result is None else [*use, ("tool_result", agent, tool, result)]


def other_calls(count):
    return [one for number in range(count) for one in call(f"other {number}")]


def plain(event_type):
    return [(event_type, "bot", None, None)]


def patterns_in(events):
    marks, gists = [], {}
    for number, (event_type, agent, tool, content) in enumerate(events):
        at = datetime(2026, 3, 1, tzinfo=UTC) + timedelta(seconds=number)
        marks.append(EventMark(number, at, event_type, agent, False, tool and f"{agent}-{tool}", tool))
        gists[number] = content and tool_input_checksum(content.encode())
    return [(signature.kind, signature.tool) for signature, _ in find_failure_patterns(marks, gists)]


def test_three_of_six_calls_in_a_row_with_the_same_tool_input_and_result_are_a_loop():
    assert patterns_in(call() * 2) == []
    assert patterns_in(call() * 3) == LOOP
    assert patterns_in(call() * 2 + other_calls(3) + call()) == LOOP
    assert patterns_in(call() * 2 + other_calls(4) + call()) == []


@pytest.mark.parametrize(
    "difference", [{"given": "order 8"}, {"result": "found"}, {"tool": "pay"}, {"agent": "helper"}]
)
def test_a_call_that_differs_or_is_another_agents_is_no_repeat(difference):
    assert patterns_in(call() * 2 + call(**difference)) == []


def test_the_order_of_keys_and_the_spacing_do_not_hide_a_loop():
    spellings = [
        '{"a":1,"b":{"c":2,"d":3}}',
        '{"b": {"d": 3, "c": 2}, "a": 1}',
        r'"{\"b\":{\"c\":2,\"d\":3},\"a\":1}"',
    ]
    assert patterns_in([one for spelling in spellings for one in call(spelling, spelling)]) == LOOP
    assert patterns_in(call("[1,2]") * 2 + call("[2,1]")) == []


def test_calls_that_look_alike_once_masked_are_no_loop():
    assert patterns_in(call('{"to": "[email]"}') * 3) == []


def test_calls_whose_input_was_not_recorded_are_no_loop():
    assert patterns_in(call(None) * 3) == []


@pytest.mark.parametrize("new_turn", [plain("human_input"), plain("agent_start"), plain("model_request") * 2])
def test_the_same_call_in_another_turn_is_no_repeat(new_turn):
    assert patterns_in(call() * 2 + new_turn + call()) == []


def test_asking_the_model_between_calls_starts_no_new_turn():
    assert patterns_in((plain("model_request") + call()) * 3) == LOOP


def test_a_call_with_no_result_is_unanswered():
    assert patterns_in(call(tool="pay", result=None) + call()) == [("unanswered_call", "pay")]


@pytest.mark.parametrize(
    ("uses", "results", "expected"), [(0, 0, False), (2, 2, False), (3, 3, True), (1, 0, True)]
)
def test_a_session_is_examined_only_if_it_has_calls_enough_for_a_pattern(uses, results, expected):
    assert may_have_failure_patterns(uses, results) is expected
