import pytest

from tests.support.transcripts import conversation_in, moment, read_events, said_by, save, values

QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is it?"}]
FUNCTION = {"name": "find", "arguments": '{"order": 1}'}
ANSWER = {"role": "assistant", "content": "In Oslo."}


@pytest.mark.parametrize(
    ("asking", "result"),
    [
        (
            {"tool_calls": [{"id": "c", "type": "function", "function": FUNCTION}]},
            {"role": "tool", "tool_call_id": "c"},
        ),
        ({"function_call": FUNCTION}, {"role": "function", "name": "find"}),
    ],
)
def test_a_chat_becomes_a_session_with_its_tool_calls(tmp_path, asking, result):
    messages = [
        *QUESTION,
        {"role": "assistant", "content": None, **asking},
        {**result, "content": "Oslo"},
        ANSWER,
    ]
    events = read_events(save(tmp_path / "chats.jsonl", {"messages": messages, "metadata": {"plan": "pro"}}))
    conversation = conversation_in(events)
    assert (conversation.question, conversation.answer) == ("Where is it?", "In Oslo.")
    assert said_by("system", conversation) == ["Be brief."]
    assert [(call.name, call.input, call.output) for call in conversation.tool_calls] == [
        ("find", {"order": 1}, "Oslo")
    ]
    assert (values(events, "agent_start", "tags"), events[-1]["type"]) == ([{"plan": "pro"}], "agent_end")


def test_a_log_of_requests_that_each_repeat_the_history_counts_each_reply_once(tmp_path):
    def logged(at, messages, tokens):
        usage = {"prompt_tokens": tokens, "completion_tokens": 3}
        response = {
            "model": "gpt-4o",
            "created": moment(at),
            "choices": [{"message": ANSWER}],
            "usage": usage,
        }
        return {"conversation_id": 7, "request": {"messages": messages}, "response": response}

    again = [*QUESTION, ANSWER, {"role": "user", "content": "Sure?"}]
    events = read_events(save(tmp_path / "log.jsonl", logged(0, QUESTION, 10), logged(5, again, 20)))
    assert values(events, "agent_start", "goal") == ["Where is it?", "Sure?"]
    assert values(events, "model_response", "input_tokens") == [10, 20]
    assert {event["session_id"] for event in events} == {"7"}
