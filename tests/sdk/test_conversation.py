"""`run.conversation`, on the shapes that providers and frameworks give. The runs are simulated."""

import base64
import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from runscore.evaluator import AgentEvent, EvalRequest
from runscore.judge.transcript import transcript_text_for_judge
from runscore_contracts.conversation.steps import EventMark, pair_events_into_steps
from runscore_domain.folding import RequestFolder
from tests.support.api import START, event
from tests.support.images import png
from tests.support.strategies import json_values

PNG = base64.b64encode(png()).decode()


def run_of(*payloads):
    events = [
        AgentEvent(id=at, ts=START, event_type=one["type"], payload=one) for at, one in enumerate(payloads, 1)
    ]
    return EvalRequest(session_id="s1", agent_id="bot", environment="dev", started_at=START, events=events)


def said(*payloads):
    return [(turn.role, turn.text) for turn in run_of(*payloads).conversation.turns]


def user(content):
    return {"role": "user", "content": content}


def model(content):
    return {"role": "assistant", "content": content}


def asks(*messages, **fields):
    return event("model_request", messages=list(messages), **fields)


def says(content, **fields):
    return event("model_response", content=content, **fields)


CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": {"city": "Oslo"}}
PART = {"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
SHAPES = {
    "openai": (
        user("Is it cold?"),
        {"content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "-3 C"},
        "<think>Below zero.</think>\nYes.",
    ),
    "anthropic": (
        user([{"type": "text", "text": "Is it cold?"}]),
        {"content": [USE]},
        user([{"type": "tool_result", "tool_use_id": "c1", "content": "-3 C"}]),
        [{"type": "thinking", "thinking": "Below zero."}, {"type": "text", "text": "Yes."}],
    ),
    "genai": (
        {"role": "user", "parts": [{"type": "text", "content": "Is it cold?"}]},
        {"content": [PART]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "-3 C"}]},
        [{"type": "reasoning", "content": "Below zero."}, {"type": "text", "content": "Yes."}],
    ),
}


@pytest.mark.parametrize("has_tool_events", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_each_providers_messages_tell_the_same_conversation(shape, has_tool_events):
    question, call, result, answer = SHAPES[shape]
    tool = [
        event("tool_use", tool_name="weather", tool_call_id="c1", input={"city": "Oslo"}),
        event("tool_result", tool_call_id="c1", output="-3 C"),
    ]
    conversation = run_of(
        asks(question),
        event("model_response", **call),
        *(tool if has_tool_events else []),
        asks(question, {"role": "assistant", **call}, result),
        says(answer),
    ).conversation
    assert (conversation.question, conversation.answer) == ("Is it cold?", "Yes.")
    assert [(one.name, one.input, one.output) for one in conversation.tool_calls] == [
        ("weather", {"city": "Oslo"}, "-3 C")
    ]
    assert conversation.turns[-1].reasoning == "Below zero."
    told = [] if has_tool_events else ["tool"]
    assert [turn.role for turn in conversation.turns] == ["user", "assistant", *told, "assistant"]


@pytest.mark.parametrize("kept", [0, 2, 100], ids=["no history", "trimmed", "whole"])
def test_a_second_yes_is_new_however_much_history_is_sent(kept):
    history, events, expected = [], [], []
    for words, reply in (("Book it", "Sure?"), ("yes", "Really?"), ("yes", "Sure?"), ("yes", "Booked.")):
        events += asks(*history[max(len(history) - kept, 0) :], user(words), system="Be brief"), says(reply)
        history += user(words), model(reply)
        expected += ("user", words), ("assistant", reply)
    assert said(*events) == [("system", "Be brief"), *expected]


def test_a_retried_request_and_a_goal_that_it_repeats_are_said_once():
    request = asks(user("Hello"))
    events = event("agent_start", goal="Hello"), request, says(None, error="busy"), request, says("Hi")
    assert said(*events) == [("user", "Hello"), ("assistant", "Hi")]


def test_a_first_requests_history_is_kept_and_is_neither_the_question_nor_the_answer():
    conversation = run_of(asks(user("Hi"), model("Hello"), user("Which day?"))).conversation
    assert [turn.is_history for turn in conversation.turns] == [True, True, False]
    assert (conversation.question, conversation.answer) == ("Which day?", "")


def test_another_prompt_in_between_repeats_nothing():
    chat = [user("Hi"), model("Hello"), user("Bye")]
    events = (
        asks(chat[0]),
        says("Hello"),
        asks(user("Is this rude?")),
        says("No"),
        asks(*chat),
        says("Bye now"),
    )
    assert [text for _, text in said(*events)] == ["Hi", "Hello", "Is this rude?", "No", "Bye", "Bye now"]


HELPER = {"agent_id": "helper", "parent_id": "bot"}


@pytest.mark.parametrize(
    ("events", "answer"),
    [
        ([says("It is 4."), event("agent_end", summary="Did the sum")], "It is 4."),
        ([says("It is 4."), says("A title"), event("agent_end", summary="It is 4.")], "It is 4."),
        ([says("I will add."), event("tool_use", tool_name="add"), event("agent_end", summary="4")], "4"),
        ([says(None, tool_calls=[{"name": "final_answer", "arguments": {"answer": "4"}}])], "4"),
        ([says({"type": "sum", "value": 4})], '{"type": "sum", "value": 4}'),
        ([event("agent_start"), event("agent_start", **HELPER), says("4", **HELPER)], "4"),
        ([asks(user("2+2?")), event("agent_start", **HELPER), says("An aside", **HELPER)], ""),
    ],
)
def test_the_answer_is_what_the_user_got(events, answer):
    assert run_of(*events).conversation.answer == answer


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ({"error": "No seats"}, "No seats"),
        ({"error": True, "message": "No seats"}, "No seats"),
        ({"status": "timeout"}, "timeout"),
        ({"status": "ok"}, None),
    ],
)
def test_a_failed_call_says_why(result, reason):
    run = run_of(event("tool_use", tool_name="book"), event("tool_result", tool_name="book", **result))
    assert run.conversation.tool_calls[0].error == reason


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "blob", "modality": "image", "content": PNG},
        {"inline_data": {"mime_type": "image/png", "data": PNG}},
        {"image": {"format": "png", "source": {"bytes": PNG}}},
    ],
)
def test_an_image_is_an_attachment_and_no_part_of_the_words(part):
    run = run_of(
        asks(user([{"type": "text", "text": "What is it?"}, part])), event("tool_result", output=[part])
    )
    (image,) = run.conversation.turns[0].attachments
    assert (run.conversation.question, image.image_type, image.content) == ("What is it?", "image/png", png())
    text, _ = transcript_text_for_judge(run, 10_000)
    assert (text.count("[image/png, 1 KB]"), PNG[:40] in text) == (2, False)


def test_the_items_of_the_responses_api_are_a_reply_and_a_hosted_search_is_a_call():
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "X"}}
    items = [
        search,
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "77"}]},
    ]
    conversation = run_of(
        asks(user("X?")), says(items), asks(user("X?"), *items, user("Y?")), says("5")
    ).conversation
    assert [turn.text for turn in conversation.turns] == ["X?", "77", "Y?", "5"]
    assert [(call.name, call.input) for call in conversation.tool_calls] == [("web_search", {"query": "X"})]


def test_the_judge_keeps_a_failure_from_the_middle_of_a_run_that_it_shortens():
    steps = [event("tool_result", output="fine " * 20) for _ in range(999)]
    steps[500] = event("tool_result", error="Permission denied")
    text, _ = transcript_text_for_judge(run_of(*steps), 5000)
    assert ("Permission denied" in text, text.count("events left out"), len(text) < 6000) == (True, 2, True)


def test_long_words_are_not_taken_for_a_file():
    text = f"{'ACGT' * 1000} {'0f' * 1000} {'x' * 5000}"
    assert said(says(text)) == [("assistant", text)]


def paired(*marks):
    steps = pair_events_into_steps(
        EventMark(index, START, kind, "bot", False, call, None) for index, (kind, call) in enumerate(marks)
    )
    return [[mark.id for mark in step.marks] for step in steps]


def test_a_call_that_got_no_result_does_not_take_a_later_calls():
    use, result = ("tool_use", "same"), ("tool_result", "same")
    assert paired(use, ("model_request", None), use, use, result, result) == [[0], [1], [2, 4], [3, 5]]


def test_model_calls_at_once_and_late_words_go_by_their_spans():
    request, response = "model_request", "model_response"
    marks = (request, "a"), (request, "b"), (response, "a"), (response, "b"), (request, "a"), (response, "a")
    assert paired(*marks) == [[0, 4, 2, 5], [1, 3]]


words = st.sampled_from(["yes", "no", "maybe"])
steps = st.one_of(
    st.builds(
        lambda messages: asks(*messages),
        st.lists(st.builds(user, words) | st.builds(model, words), max_size=5),
    ),
    st.builds(says, words),
)


@given(st.lists(steps, max_size=8))
@example([says("yes"), asks(user("no")), asks(user("no")), says("no"), says("yes")])
def test_a_folded_transcript_tells_the_same_conversation(events):
    folder = RequestFolder()
    folded = [
        json.loads(folder.folded_payload(one["type"], "bot", json.dumps(one).encode(), {}, is_error=False))
        for one in events
    ]
    assert said(*folded) == said(*events)


NAMES = [
    "role",
    "content",
    "type",
    "text",
    "parts",
    "tool_calls",
    "tool_results",
    "other_parts",
    "reasoning",
    "id",
    "name",
    "function",
    "message",
]
KINDS = ["user", "assistant", "tool", "text", "tool_use", "tool_result", "image", "thinking"]
shapes = st.recursive(
    json_values | st.sampled_from(KINDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=12,
)
TYPES = [
    "agent_start",
    "agent_end",
    "model_request",
    "model_response",
    "tool_use",
    "tool_result",
    "human_input",
]
FIELDS = [
    "goal",
    "summary",
    "messages",
    "system",
    "content",
    "tool_calls",
    "other_parts",
    "reasoning",
    "tool_name",
    "tool_call_id",
    "output",
]


@given(
    st.lists(st.tuples(st.sampled_from(TYPES), st.dictionaries(st.sampled_from(FIELDS), shapes)), max_size=4)
)
def test_fields_of_any_shape_can_be_read(events):
    conversation = run_of(*(event(kind) | fields for kind, fields in events)).conversation
    assert all(type(turn.text) is type(turn.reasoning) is str for turn in conversation.turns)
