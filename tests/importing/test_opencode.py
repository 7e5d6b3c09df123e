import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

import runscore
from runscore.importers.recognising import find_format
from runscore_cli.files.import_watcher import ImportWatcher
from runscore_cli.files.uploader import RunUploader
from tests.support.api import ADMIN_KEY
from tests.support.transcripts import conversation_in, read_events, said_by, sample_file, save, values

TABLES = """
CREATE TABLE session (id, parent_id, directory, version, time_created);
CREATE TABLE message (id, session_id, time_created, time_updated, data);
CREATE TABLE part (id, message_id, data);
"""


@pytest.fixture
def export():
    return json.loads(sample_file("opencode").read_text())


def save_database(path, export, parents):
    """Each session of `parents` gets the export's messages."""
    info = export["info"]
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        for session_id, parent_id in parents.items():
            row = session_id, parent_id, info["directory"], info["version"], info["time"]["created"]
            database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?)", row)
            for message in export["messages"]:
                message_id, at = message["info"]["id"] + (parent_id or ""), message["info"]["time"]["created"]
                row = message_id, session_id, at, at, json.dumps(message["info"])
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", row)
                parts = [(part["id"], message_id, json.dumps(part)) for part in message["parts"]]
                database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
    return path


def test_the_export_the_database_and_the_old_files_give_the_same_events(tmp_path, export):
    session_id = export["info"]["id"]
    for message in export["messages"]:
        save(tmp_path / f"message/{session_id}/{message['info']['id']}.json", message["info"])
        for part in message["parts"]:
            save(tmp_path / f"part/{part['messageID']}/{part['id']}.json", part)
    expected = read_events(sample_file("opencode"))
    assert read_events(save(tmp_path / f"session/global/{session_id}.json", export["info"])) == expected
    assert read_events(save_database(tmp_path / "opencode.db", export, {session_id: None})) == expected


def test_sub_agents_join_their_first_ancestor_and_a_watcher_reads_only_what_changed(tmp_path, export):
    path = save_database(
        tmp_path / "opencode.db", export, {"ses_a": None, "ses_b": "ses_a", "ses_c": "ses_b"}
    )
    events = read_events(path)
    assert {event["session_id"] for event in events} == {"ses_a"}
    assert values(events, "agent_end", "parent_id").count("opencode") == 4
    assert not list(find_format(path).read_runs_changed_since(path, datetime(2999, 1, 1, tzinfo=UTC)))


def test_a_fork_counts_none_of_the_messages_that_it_copied(tmp_path, export):
    export["info"]["time"]["created"] = export["messages"][-2]["info"]["time"]["created"] - 1
    events = read_events(save(tmp_path / "fork.json", export))
    assert values(events, "model_response", "input_tokens") == [1600]


def test_an_old_message_with_several_steps_counts_each_of_them(tmp_path, export):
    question, *steps = export["messages"][:4]
    export["messages"] = [question, steps[-1] | {"parts": [part for step in steps for part in step["parts"]]}]
    events = read_events(save(tmp_path / "old.json", export))
    assert values(events, "model_response", "input_tokens") == [1000, 1200, 1400]
    assert values(events, "agent_end", "outcome") == ["success"]


def test_a_reply_waits_until_it_is_completed_and_a_summary_is_no_answer(tmp_path, export):
    *_, question, answer = export["messages"]
    completed = answer["info"]["time"].pop("completed")
    assert len(values(read_events(save(tmp_path / "a.json", export)), "model_response", "type")) == 3
    answer["info"]["time"]["completed"], answer["info"]["summary"] = completed, True
    question["parts"] = [{"type": "compaction"}, {"type": "text", "text": "Go on.", "synthetic": True}]
    events = read_events(save(tmp_path / "a.json", export))
    assert sum(values(events, "model_response", "input_tokens")) == 5200
    conversation = conversation_in(events)
    assert (said_by("user", conversation), conversation.answer) == (
        ["Where is order 4821?"],
        "Order 4821 arrives in 12 days.",
    )


def test_the_users_own_shell_command_is_no_model_call(tmp_path, export):
    times = {"created": 1799068279000, "completed": 1799068279001}
    tool = next(part for part in export["messages"][1]["parts"] if part["type"] == "tool")
    export["messages"].append({"info": {"id": "msg_z", "role": "assistant", "time": times}, "parts": [tool]})
    assert read_events(save(tmp_path / "a.json", export)) == read_events(sample_file("opencode"))


def test_a_watcher_scores_the_turn_that_ends_in_a_databases_log(api, evaluator, tmp_path, export):
    last = export["messages"][-1]["info"]
    completed = last["time"].pop("completed")
    path = save_database(tmp_path / "opencode.db", export, {"ses_a": None})
    with closing(sqlite3.connect(path)) as database, runscore.Api(api.url, ADMIN_KEY) as client:
        database.execute("PRAGMA journal_mode = WAL")
        watcher = ImportWatcher([tmp_path], RunUploader(client, is_history=True, sends_each_once=True))
        watcher.look()
        assert api.events()[-1]["payload"]["goal"] == "Is that under two weeks?"
        last["time"]["completed"] = completed
        with database:
            change = "UPDATE message SET data = ?, time_updated = ? WHERE id = ?"
            database.execute(change, [json.dumps(last), time.time() * 1000, last["id"]])
        watcher.look()
        watcher.look()
    api.result("ses_a")
    assert [len(call.json["events"]) for call in evaluator.posts] == [16]
