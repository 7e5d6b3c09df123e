import json
import os
import shutil

import pytest

from runscore.evaluator import EvalRequest
from tests.support.api import ADMIN_KEY, event, eventually
from tests.support.transcripts import (
    IMPORTS,
    claude_reply,
    claude_user,
    conversation_in,
    said_by,
    sample_file,
    save,
)

SCORED_AT_THE_SOURCE = ("inspect-eval", "inspect-json")


@pytest.fixture
def run_import(commands):
    return lambda api, *words, key=ADMIN_KEY: commands.run(
        "import", *words, runscore_url=api.url, runscore_key=key
    )


def everything_stored(api):
    return api.events(), api.evaluations(), api.walk("/v1/labels", "labels")


def two_turns(session_id):
    said = [(claude_user, "One"), (claude_reply, "First."), (claude_user, "Two"), (claude_reply, "Second.")]
    return [
        write(at, text, session_id=session_id, uuid=f"{session_id}-{at}")
        for at, (write, text) in enumerate(said)
    ]


@pytest.mark.parametrize("name", sorted(folder.name for folder in IMPORTS.iterdir()))
def test_each_sample_gives_its_stated_outcome_and_importing_it_again_changes_nothing(start, run_import, name):
    api, expected = start("ingest", "query"), json.loads((IMPORTS / name / "expected.json").read_text())
    imported = run_import(api, IMPORTS / name)
    assert (imported.returncode, imported.stdout.splitlines()[-1]) == (0, "Imported 1 session as history.")
    stored, (session,) = everything_stored(api), api.sessions()
    run = EvalRequest(**api.export(session["session_id"]).json())
    replies = [one.payload for one in run.events if one.event_type == "model_response"]
    conversation = run.conversation
    found = session | {
        "model_calls": len(replies),
        "reasoning_tokens": sum(reply.get("reasoning_tokens", 0) for reply in replies),
        "question": conversation.question,
        "answer": conversation.answer,
        "turns": len(said_by("user", conversation)),
        "agent": session["agent_id"],
        "user": session["user_id"],
    }
    stated = expected.keys() - {
        "source",
        "kind",
        "setup",
        "tool",
        "tool_input",
        "tool_output",
        "failed_tool_input",
    }
    assert {key: found[key] for key in stated} == {key: expected[key] for key in stated}
    failed, worked = conversation.tool_calls
    assert (failed.name, bool(failed.error), worked.name, worked.error) == (
        expected["tool"],
        True,
        expected["tool"],
        None,
    )
    assert expected["failed_tool_input"] in str(failed.input)
    assert expected["tool_input"] in str(worked.input)
    assert expected["tool_output"] in str(worked.output)
    assert session["ended_at"]
    if name in SCORED_AT_THE_SOURCE:
        assert len(stored[1]) == 1

    assert run_import(api, IMPORTS / name).returncode == 0
    assert everything_stored(api) == stored


def test_history_is_not_scored_and_with_score_it_is(api, evaluator, run_import, tmp_path):
    run_import(api, save(tmp_path / "a.jsonl", *two_turns("a")))
    assert run_import(api, "--score", save(tmp_path / "b.jsonl", *two_turns("b"))).stdout.endswith(
        "what is new is scored.\n"
    )
    assert api.result("b")["status"] == "done"
    assert [call.json["session_id"] for call in evaluator.posts] == ["b"]
    assert not api.jobs()


def test_two_copies_of_a_file_count_once_and_a_session_that_came_another_way_is_named(
    start, run_import, tmp_path
):
    api = start("ingest", "query", max_body_bytes=1000)
    api.add(event("agent_start", session_id="b"))
    for path in ("one/a.jsonl", "two/a.jsonl", "one/b.jsonl"):
        save(tmp_path / "runs" / path, *two_turns(path[4]))
    imported = run_import(api, tmp_path / "runs")
    assert (imported.returncode, imported.stderr) == (
        0,
        "Skipped the session b, which already came another way.\n",
    )
    assert imported.stdout.endswith("Imported 1 session as history, and skipped 1 that came another way.\n")
    assert {row["session_id"]: row["event_count"] for row in api.sessions()} == {"a": 8, "b": 1}


def test_a_second_organisation_that_redacts_gets_its_own_masked_copy_once(start, run_import, tmp_path):
    api = start("ingest", "query")
    other = api.new_org("other", redact=["secret"])
    key = other.headers["Authorization"].removeprefix("Bearer ")
    path = save(tmp_path / "a.jsonl", claude_user(0, "Use DB_PASSWORD=hunter2Xy9"), claude_reply(1, "Done."))
    for its_key in (ADMIN_KEY, key, key):
        assert run_import(api, path, sample_file("mlflow"), key=its_key).returncode == 0
    assert list(map(len, everything_stored(other))) == list(map(len, everything_stored(api)))
    assert (
        conversation_in([row["payload"] for row in other.events(session_id="a")]).question
        == "Use DB_PASSWORD=[secret]"
    )


def test_chats_without_times_start_when_their_file_was_saved_and_keep_that_time(start, run_import, tmp_path):
    api = start("ingest", "query")
    chats = [
        {"messages": [{"role": "user", "content": words}, {"role": "assistant", "content": "Hi"}]}
        for words in "ab"
    ]
    run_import(api, save(tmp_path / "chats.jsonl", chats[0], is_old=True))
    os.utime(save(tmp_path / "chats.jsonl", *chats), (1_780_000_000, 1_780_000_000))
    run_import(api, tmp_path / "chats.jsonl")
    found = {row["goal"]: (row["started_at"][:10], row["event_count"]) for row in api.sessions()}
    assert found == {"a": ("2026-03-01", 4), "b": ("2026-05-28", 4)}


def test_a_dry_run_needs_no_server_and_each_file_that_cannot_be_read_is_named(commands, tmp_path):
    dry = commands.run("import", "--dry-run", IMPORTS / "codex")
    assert (dry.returncode, dry.stdout.splitlines()[2].split()) == (
        0,
        ["Codex", "1", "1", "16", "0", "0", "0"],
    )
    causes = {
        save(
            tmp_path / "events.jsonl", event("model_request", messages=[{"role": "user"}])
        ): "`runscore send`",
        save(tmp_path / "other.json", {"a": 1}): "no format that can be imported",
        tmp_path / "wide.json": "UTF-16",
        tmp_path / "cut.json": "not a whole JSON object",
    }
    (tmp_path / "wide.json").write_text(sample_file("opencode").read_text(), "utf-16")
    (tmp_path / "cut.json").write_bytes(sample_file("opencode").read_bytes()[:900])
    dry = commands.run("import", "--dry-run", *causes, sample_file("codex"))
    assert (dry.returncode, dry.stdout.splitlines()[-1]) == (1, "Found 1 session. Nothing was sent.")
    for line, (path, cause) in zip(dry.stderr.splitlines(), causes.items(), strict=False):
        assert line.startswith(f"{path}: ")
        assert cause in line
    assert commands.run("import", tmp_path / "absent").returncode == 5


def test_send_names_import_when_it_meets_a_transcript(start, commands):
    server = {"runscore_url": start("ingest", "query").url, "runscore_key": ADMIN_KEY}
    sent = commands.run("send", sample_file("codex"), **server)
    assert (sent.returncode, "(Codex); use `runscore import`" in sent.stderr) == (1, True)


def test_a_watched_folder_is_history_at_first_and_each_later_turn_is_scored(
    api, evaluator, commands, tmp_path
):
    folder = tmp_path / "projects"
    shutil.copytree(IMPORTS / "codex", folder)
    growing = save(folder / "shop/a.jsonl", *two_turns("a"))
    content = growing.read_bytes()
    growing.write_bytes(content[:-100])
    watcher = commands.spawn("import", "--watch", folder, runscore_url=api.url, runscore_key=ADMIN_KEY)
    eventually(lambda: "Watching." in watcher.log.read_text())
    assert len(api.sessions()) == 2

    growing.write_bytes(content)
    save(folder / "shop/b.jsonl", *two_turns("b")[:2])
    api.evaluated(2)
    save(folder / "shop/b.jsonl", *two_turns("b"))
    api.evaluated(3)
    scored = [(call.json["session_id"], len(call.json["events"])) for call in evaluator.posts]
    assert sorted(scored) == [("a", 8), ("b", 4), ("b", 8)]
    watcher.terminate()
    assert watcher.wait(60) == 0


def test_a_run_that_is_saved_in_two_formats_counts_once_whether_they_come_together_or_not(start, run_import):
    api = start("ingest", "query")
    together = run_import(api, sample_file("atif"), sample_file("codex"))
    assert (together.returncode, "which was read from ATIF already" in together.stderr) == (0, True)
    assert "already came another way" in run_import(api, sample_file("codex")).stderr
    (session,) = api.sessions()
    assert (session["input_tokens"], session["tags"]["imported_from"]) == (5200, "ATIF")


def test_a_key_that_only_adds_events_can_import_a_transcript(start, run_import):
    api = start("ingest", "query")
    assert run_import(api, sample_file("codex"), key=api.new_key("events:add")["key"]).returncode == 0
    assert len(api.events()) == 16


def test_a_session_whose_id_is_refused_is_named_and_costs_no_other(start, run_import, tmp_path):
    api = start("ingest", "query")
    messages = [{"role": "user", "content": "cut \ud83d"}, {"role": "assistant", "content": "Hi"}]
    chats = [{"session_id": name, "messages": messages} for name in ("a\0", "x" * 600, "", "one, two")]
    imported = run_import(api, save(tmp_path / "chats.jsonl", *chats))
    assert (imported.returncode, imported.stderr.count("chats.jsonl: session")) == (1, 3)
    assert imported.stdout.endswith("Imported 1 session as history.\n")
    assert [row["session_id"] for row in api.sessions()] == ["one, two"]
