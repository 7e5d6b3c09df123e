from datetime import UTC, datetime

import pytest

from tests.support.transcripts import (
    claude_call,
    claude_line,
    claude_reply,
    claude_result,
    claude_user,
    conversation_in,
    read_events,
    read_runs,
    said_by,
    save,
    values,
)


def test_what_the_program_injects_or_answers_itself_is_not_the_users(tmp_path):
    opened = {"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}
    queued = {"type": "queued_command", "prompt": "and the docs"}
    notice = queued | {"prompt": "Job 7 is done", "commandMode": "task-notification"}
    path = save(
        tmp_path / "a.jsonl",
        claude_user(0, "<command-name>/model</command-name><command-args></command-args>"),
        claude_user(1, "<local-command-stdout>Set the model</local-command-stdout>"),
        claude_user(2, [opened, {"type": "text", "text": "<b>Fix</b> it"}]),
        claude_reply(3, claude_call("t1")),
        claude_result(4, "t1"),
        claude_line("attachment", 5, attachment=queued),
        claude_line("attachment", 6, attachment=notice),
        claude_reply(7, "Fixed."),
        claude_user(8, "So far: a fix.", isCompactSummary=True),
        claude_user(
            9,
            "<command-message>r</command-message><command-name>/review</command-name><command-args>12</command-args>",
        ),
        claude_user(10, "Review the pull request.", isMeta=True),
        claude_reply(11, "It is fine."),
        claude_user(500, "<task-notification>The build passed.</task-notification>"),
        claude_reply(501, "The build passed."),
    )
    events = read_events(path)
    conversation = conversation_in(events)
    assert said_by("user", conversation) == ["<b>Fix</b> it", "and the docs", "/review 12"]
    assert "So far: a fix.\n\nReview the pull request." in said_by("system", conversation)
    assert values(events, "agent_end", "outcome") == ["success"] * 3
    assert values(events, "agent_start", "tags")[0] == {"project": "shop"}


def test_a_reply_whose_tools_run_while_it_is_written_counts_once_and_comes_before_them(tmp_path):
    again = claude_reply(3, claude_call("t2"), "m", output=80)
    first = [claude_user(0, "Go"), claude_reply(1, claude_call("t1"), "m", output=2), claude_result(2, "t1")]
    events = read_events(
        save(tmp_path / "a.jsonl", *first, again, again, claude_result(4, "t2"), claude_reply(5, "Done."))
    )
    assert [event["type"] for event in events[1:7]] == [
        "model_request",
        "model_response",
        *["tool_use", "tool_result"] * 2,
    ]
    assert values(events, "model_response", "output_tokens") == [80, 50]
    assert values(events, "model_response", "input_tokens") == [100, 100]


def test_an_interruption_and_the_providers_refusal_end_a_turn_and_are_no_words(tmp_path):
    refusal = claude_reply(4, "API Error: 529", isApiErrorMessage=True)
    refusal["message"]["model"] = "<synthetic>"
    interrupted = [
        claude_user(0, "Go"),
        claude_reply(1, "I will", "m"),
        claude_user(2, "[Request interrupted by user]"),
    ]
    events = read_events(save(tmp_path / "a.jsonl", *interrupted, claude_user(3, "Again"), refusal))
    assert values(events, "agent_end", "outcome") == ["aborted", "error"]
    assert values(events, "error", "message") == ["API Error: 529"]
    assert len(values(events, "model_response", "model")) == 1
    assert said_by("user", conversation_in(events)) == ["Go", "Again"]


@pytest.mark.parametrize(
    "copied_as", [{"session_id": "a"}, {"session_id": "b"}, {"session_id": "b", "forkedFrom": {}}]
)
@pytest.mark.parametrize("goes_on", [False, True])
def test_the_lines_that_a_resumed_or_forked_session_copies_count_once(tmp_path, copied_as, goes_on):
    more = [claude_user(2, "Left"), claude_reply(3, "Went left.")] * goes_on
    original = save(tmp_path / "a.jsonl", claude_user(0, "Go"), claude_reply(1, "Gone."), *more)
    copies = [claude_user(0, "Go", **copied_as), claude_reply(1, "Gone.", **copied_as)]
    own = [claude_user(8, "Right", session_id="b"), claude_reply(9, "Went right.", session_id="b")]
    events = read_events(original, save(tmp_path / "b.jsonl", *copies, *own))
    assert values(events, "model_response", "session_id") == ["a", *["a"] * goes_on, "b"]


def test_a_sub_agents_file_joins_its_session_without_the_lines_that_it_repeats(tmp_path):
    asked = [claude_user(0, "Go"), claude_reply(1, claude_call("t1", "Agent"))]
    main = save(tmp_path / "a.jsonl", *asked, claude_result(4, "t1"), claude_reply(5, "Done."))
    side = {"isSidechain": True, "agentId": "x"}
    own = [claude_user(2, "Look around", **side), claude_reply(3, "Found it.", **side)]
    sub_agent = save(tmp_path / "a/subagents/agent-x.jsonl", *(line | side for line in asked), *own)
    save(tmp_path / "a/subagents/agent-x.meta.json", {"agentType": "Explore"})
    warm_up = save(
        tmp_path / "agent-y.jsonl", claude_user(6, "Warmup", **side), claude_reply(7, "Ready.", **side)
    )
    events = read_events(main, sub_agent, warm_up)
    assert values(events, "model_response", "agent_id") == [
        "claude-code",
        "claude-code/Explore",
        "claude-code",
    ]
    assert values(events, "agent_end", "parent_id") == ["claude-code", None]
    assert (conversation_in(events).question, conversation_in(events).answer) == ("Go", "Done.")


def test_old_sub_agents_that_run_at_once_within_the_main_file_are_told_apart(tmp_path):
    def side(line, parent=None):
        return line | {"isSidechain": True, "parentUuid": parent and f"line-{parent}"}

    path = save(
        tmp_path / "a.jsonl",
        claude_user(0, "Go"),
        side(claude_user(1, "North")),
        side(claude_user(2, "South")),
        side(claude_reply(3, "Cold", "n", output=1), 1),
        side(claude_reply(4, "Warm", "s", output=60), 2),
        side(claude_reply(5, "and dark", "n", output=70), 3),
    )
    events = read_events(path)
    assert values(events, "model_response", "content") == ["Warm", "Cold\n\nand dark"]
    assert values(events, "model_response", "output_tokens") == [60, 70]


def test_a_last_reply_that_may_still_be_streaming_waits_until_the_file_has_settled(tmp_path):
    streaming = claude_reply(1, "Let me look.", "m", output=4, timestamp=datetime.now(UTC).isoformat())
    path = save(tmp_path / "a.jsonl", claude_user(0, "Go"), streaming)
    assert [event["type"] for event in read_events(path)] == ["agent_start"]
    assert read_runs(path)[-1].is_being_written
    save(path, claude_user(0, "Go"), streaming, is_old=True)
    assert read_events(path)[-1]["type"] == "agent_end"


def test_a_damaged_line_is_named_without_its_text_and_costs_nothing_else(tmp_path):
    path = save(
        tmp_path / "a.jsonl",
        claude_user(0, "cut \ud83d"),
        "secret",
        claude_user(1, 7),
        claude_reply(2, "Done."),
    )
    runs = read_runs(path)
    assert runs[-1].problems == [
        "line 2: not a JSON object",
        "line 3: a field is missing, or is of the wrong type",
    ]
    assert values(runs[0].events, "model_response", "content") == ["Done."]


def test_a_command_that_the_provider_refuses_does_not_fail_the_turn_before_it(tmp_path):
    refusal = claude_reply(3, "API Error: 529", isApiErrorMessage=True)
    refusal["message"]["model"] = "<synthetic>"
    command = claude_user(2, "<command-name>/review</command-name>")
    events = read_events(
        save(tmp_path / "a.jsonl", claude_user(0, "Go"), claude_reply(1, "Done."), command, refusal)
    )
    assert values(events, "agent_start", "goal") == ["Go", "/review"]
    assert values(events, "agent_end", "outcome") == ["success", "error"]
