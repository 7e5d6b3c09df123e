import json

from tests.support.transcripts import conversation_in, moment, read_events, said_by, save, values

HEADING = {"sessionId": "main", "projectHash": "f00"}
TOKENS = {"input": 100, "output": 20, "cached": 40, "thoughts": 5, "tool": 0}


def message(at, kind, content, **fields):
    reply = {"model": "gemini-2.5-pro", "tokens": TOKENS} if kind == "gemini" else {}
    return {"id": f"m{at}", "timestamp": moment(at), "type": kind, "content": content, **reply, **fields}


def test_an_old_chat_and_its_copy_in_the_new_form_give_the_same_events(tmp_path):
    response = {"functionResponse": {"response": {"output": "Output: no\nExit Code: 1"}}}
    call = {
        "id": "c",
        "name": "run_shell_command",
        "status": "success",
        "result": [response],
        "timestamp": moment(3),
    }
    messages = [
        message(0, "user", "/stats"),
        message(1, "user", "Read @a.py\n--- Content from referenced files ---\nprint(1)"),
        message(2, "gemini", "", toolCalls=[call]),
        message(4, "info", "An update is available."),
        message(5, "user", "<state_snapshot>So far.</state_snapshot>"),
        message(6, "gemini", "Got it.", model=None, tokens=None),
        message(7, "gemini", "It prints 1."),
    ]
    (old := tmp_path / "chat.json").write_text(json.dumps(HEADING | {"messages": messages}, indent=2))
    events = read_events(old)
    assert events == read_events(save(tmp_path / "chat.jsonl", HEADING, *messages, {"$rewindTo": "m7"}))
    conversation = conversation_in(events)
    assert (said_by("user", conversation), said_by("assistant", conversation)) == (
        ["Read @a.py"],
        ["It prints 1."],
    )
    assert conversation.tool_calls[0].error == "Output: no\nExit Code: 1"
    assert values(events, "model_response", "output_tokens") == [25, 25]


def test_a_sub_agent_joins_the_session_that_its_folder_names(tmp_path):
    heading = HEADING | {"sessionId": "inner", "kind": "subagent"}
    path = save(
        tmp_path / "chats/main/inner.jsonl",
        heading,
        message(0, "user", "Look"),
        message(1, "gemini", "Seen."),
    )
    events = read_events(path)
    assert {event["session_id"] for event in events} == {"main"}
    assert values(events, "agent_end", "parent_id") == ["gemini-cli"]
