import json

import pytest

from runscore.importers.transcripts.json_files import zstd
from tests.support.transcripts import conversation_in, moment, read_events, said_by, sample_file, save, values

PARENT, CHILD = "01900000-0000-7000-8000-000000000001", "01900000-5000-7000-8000-000000000002"


def line(kind, at, **payload):
    return {"timestamp": moment(at), "type": kind, "payload": payload}


def meta(thread_id=PARENT, at=0, **fields):
    return line("session_meta", at, id=thread_id, timestamp=moment(at), **fields)


def message(at, role, text):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
    return line("response_item", at, type="message", role=role, content=[part])


def call(at, call_id):
    return line("response_item", at, type="function_call", name="shell", arguments="{}", call_id=call_id)


def result(at, call_id, output="ok"):
    return line("response_item", at, type="function_call_output", call_id=call_id, output=output)


def count(at, last, total):
    info = {
        "last_token_usage": {"input_tokens": last, "output_tokens": 1},
        "total_token_usage": {"input_tokens": total},
    }
    return line("event_msg", at, type="token_count", info=info)


def turn(at, turn_id, words, tokens):
    started = line("event_msg", at, type="task_started", turn_id=turn_id)
    ended = line("event_msg", at, type="task_complete", turn_id=turn_id)
    return [started, message(at, "user", words), message(at, "assistant", "Done."), count(at, *tokens), ended]


@pytest.mark.parametrize(
    "order", ["call count result again", "call result count again", "count call result again"]
)
def test_a_count_that_is_cumulative_or_repeated_goes_once_to_its_own_reply(tmp_path, order):
    first = {
        "call": call(2, "c"),
        "result": result(2, "c"),
        "count": count(2, 100, 100),
        "again": count(2, 100, 100),
    }
    last = [message(3, "assistant", "Done."), count(3, 150, 250)][:: -1 if order.startswith("count") else 1]
    events = read_events(
        save(tmp_path / "r.jsonl", meta(), message(1, "user", "Go"), *map(first.get, order.split()), *last)
    )
    assert values(events, "model_response", "input_tokens") == [100, 150]
    assert values(events, "model_response", "content") == [None, "Done."]
    assert values(events, "agent_end", "outcome") == ["success"]


def test_the_first_versions_bare_items_are_read(tmp_path):
    failed = json.dumps({"output": "no such file", "metadata": {"exit_code": 2}})
    items = [
        message(0, "user", "<environment_context>/srv</environment_context>"),
        message(0, "user", "# AGENTS.md instructions for /srv"),
        message(0, "user", "# Context from my IDE setup:\n\n## My request for Codex:\nGo"),
        call(0, "c"),
        result(0, "c", failed),
        message(0, "assistant", "It is missing."),
    ]
    start = [{"id": PARENT, "timestamp": moment(0), "instructions": None}, {"record_type": "state"}]
    events = read_events(save(tmp_path / "r.jsonl", *start, *(item["payload"] for item in items)))
    conversation = conversation_in(events)
    assert (said_by("user", conversation), conversation.answer) == (["Go"], "It is missing.")
    assert [one.error for one in conversation.tool_calls] == ["no such file"]
    assert len(values(events, "model_response", "type")) == 2


def test_a_fork_counts_none_of_the_turns_that_it_inherits(tmp_path):
    inherited = [meta(PARENT, 9), *turn(9, "01900000-1000-7000-8000-000000000003", "Old", (100, 100))]
    own = turn(9, "01900000-6000-7000-8000-000000000004", "New", (30, 130))
    own.insert(1, count(9, 100, 100))
    events = read_events(save(tmp_path / "r.jsonl", meta(CHILD, 9, forked_from_id=PARENT), *inherited, *own))
    assert values(events, "agent_start", "goal") == ["New"]
    assert values(events, "model_response", "input_tokens") == [30]
    assert {event["session_id"] for event in events} == {CHILD}


def test_a_sub_agents_sub_agent_joins_the_first_session_from_another_days_folder(tmp_path):
    def spawned_by(parent):
        return {"subagent": {"thread_spawn": {"parent_thread_id": parent, "agent_role": "explorer"}}}

    save(tmp_path / f"2026/02/28/rollout-1-{CHILD}.jsonl", meta(CHILD, source=spawned_by(PARENT)))
    start = meta("third", source=spawned_by(CHILD), subagent_history_start_ordinal=6)
    listed = [start, *turn(1, "1", "Old", (5, 5)), *turn(2, "2", "Look", (7, 12))]
    numbered = (one | {"ordinal": ordinal} for ordinal, one in enumerate(listed))
    events = read_events(save(tmp_path / "2026/03/01/rollout-2-third.jsonl", *numbered))
    assert {(event["session_id"], event["agent_id"]) for event in events} == {(PARENT, "codex/explorer")}
    assert (values(events, "agent_start", "goal"), values(events, "agent_end", "parent_id")) == (
        ["Look"],
        ["codex"],
    )


def test_a_compaction_is_paid_for_but_is_no_answer_and_an_aborted_turn_says_so(tmp_path):
    compacting = [
        message(2, "assistant", "So far: a fix."),
        count(2, 900, 1000),
        line("compacted", 2, message="Summary. So far: a fix."),
    ]
    aborted = [*turn(3, "2", "More", (0, 0))[:2], call(4, "c"), line("event_msg", 5, type="turn_aborted")]
    events = read_events(
        save(tmp_path / "r.jsonl", meta(), *turn(1, "1", "Go", (100, 100)), *compacting, *aborted)
    )
    assert values(events, "model_response", "input_tokens") == [100, 900, None]
    assert said_by("assistant", conversation_in(events)) == ["Done."]
    assert values(events, "agent_end", "outcome")[-1] == "aborted"


def test_a_reply_whose_tool_waits_long_for_approval_is_not_written_without_its_usage(tmp_path):
    waiting = [meta(), *turn(1, "1", "Go", (9, 9)), *turn(2, "2", "More", (0, 0))[:2], call(3, "c")]
    events = read_events(save(tmp_path / "r.jsonl", *waiting, is_old=True))
    assert values(events, "model_response", "input_tokens") == [9]


def test_a_file_that_codex_has_compressed_gives_the_same_events(tmp_path):
    (path := tmp_path / "r.jsonl.zst").write_bytes(zstd.compress(sample_file("codex").read_bytes()))
    assert read_events(path) == read_events(sample_file("codex"))
