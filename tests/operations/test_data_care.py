import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from runscore_cli.local.programs import postgres_folder_by_version
from runscore_store.records.facets import usage
from tests.support.api import ADMIN_KEY, Api, event, eventually, session_path
from tests.support.docs import blocks, run_shell
from tests.support.evaluator import Gate, done, pending
from tests.support.servers import create_database, holding, sql
from tests.support.spans import agent, chat, export

DAY = 86_400
TABLES = ("sessions", "events", "jobs", "evaluations", "scores", "facets", "coverage", "session_changes")


def contents(settings):
    return {
        table: sorted(map(str, sql(settings["database_url"], f"SELECT * FROM {table}"))) for table in TABLES
    }


def test_deleting_a_session_leaves_the_store_as_if_it_had_never_been(api, settings, evaluator):
    api.add_run("kept", model="shared")
    api.result("kept")
    before, aggregate = contents(settings), api.read("/v1/evaluations/aggregate")

    own = dict.fromkeys(
        ("agent_id", "environment", "release", "tool_name", "hook_name", "error_type", "trigger_event"), "own"
    )
    evaluator.on_post = {**done(quality=7, own=1), "evaluator_version": "own"}
    api.add(event("own", 0, "a/b", model="shared", **own), event("agent_end", 1, "a/b", **own))
    api.result("a/b")
    evaluator.on_post = gate = Gate()
    api.re_evaluate("a/b")
    eventually(lambda: len(evaluator.posts) == 3)

    assert api.delete(session_path("a/b")).json() == {"deleted": 1}
    gate.open()
    assert api.delete(session_path("a/b")).status_code == 404
    assert api.read("/v1/evaluations/aggregate") == aggregate
    api.stop()
    assert contents(settings) == before


def test_a_name_stays_listed_when_it_is_written_while_its_last_user_is_deleted(start):
    api = start("ingest", "query")
    with ThreadPoolExecutor(2) as pool:
        for turn in range(25):
            api.add(event("note", session_id="going", model=f"m{turn}"))
            deletion = pool.submit(api.delete, session_path("going"))
            pool.submit(api.add, event("note", session_id="staying", model=f"m{turn}")).result()
            assert deletion.result().status_code == 200
    assert len(api.read("/v1/events/models")) == 25


@pytest.mark.parametrize(("path", "name"), [("/v1/events", "events"), ("/v1/evaluations", "evaluations")])
@pytest.mark.parametrize("by_pruning", [False, True])
def test_a_cursor_goes_on_past_a_row_that_has_been_deleted(api, path, name, by_pruning):
    # Times in another order than ids, so that no neighbouring id could stand in for the deleted one.
    for session_id, day in (("a", 3), ("b", 1), ("going", 2), ("d", 4), ("e", 0)):
        api.add(event("agent_end", day * DAY, session_id))
        api.result(session_id)
    whole = [row["session_id"] for row in api.walk(path, name)]
    cursor = api.read(path, limit=3)["next_cursor"]
    assert whole[2] == "going"
    if by_pruning:
        assert api.post("/v1/prune?before=2026-03-04").json()["deleted"] == 3
    else:
        api.delete(session_path("going"))
    left = {row["session_id"] for row in api.sessions()}
    rest = [row["session_id"] for row in api.walk(path, name, cursor=cursor)]
    assert rest == [session_id for session_id in whole[3:] if session_id in left]
    assert api.get(path, params={"cursor": 999}).status_code == 400


def test_the_times_of_deleted_rows_go_after_a_day_without_another_deletion(start, settings):
    api, url = start("ingest", "scheduler", "query"), settings["database_url"]
    api.add(event("note"))
    api.delete(session_path("s1"))
    assert sql(url, "UPDATE deleted_rows SET deleted_at = now() - interval '25 hours' RETURNING kind")
    eventually(lambda: not sql(url, "SELECT FROM deleted_rows"))


@pytest.mark.parametrize("deleting", [f"DELETE {session_path('s1')}", "POST /v1/prune?before=2999-01-01"])
def test_deleting_while_spans_of_the_session_arrive_is_no_deadlock(start, settings, deleting):
    api, url = start("ingest", "query", evaluator_endpoint=None), settings["database_url"]
    sql(url, "UPDATE evaluators SET off_since = now()")
    api.post("/v1/traces", json=export(agent(1, None, "bot", session__id="s1")))

    def waiting(count):
        waits = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
        eventually(lambda: len(sql(url, waits)) == count)

    # The deletion is held up after it has locked the session, and the span comes just then.
    with ThreadPoolExecutor(2) as pool:
        with holding(url, "LOCK TABLE scores"):
            deletion = pool.submit(api.request, *deleting.split())
            waiting(1)
            arrival = pool.submit(api.post, "/v1/traces", json=export(chat(2, 1)))
            waiting(2)
        assert (deletion.result().json()["deleted"], arrival.result().status_code) == (1, 200)


def test_prune_removes_only_sessions_that_are_old_throughout_and_await_no_score(start, commands, evaluator):
    evaluator.on_post = pending(next_poll_secs=999)
    api = start()
    api.add(*(event("note", -DAY, f"old-{number}") for number in range(1100)))
    api.add(
        event("note", -DAY, "resumed"), event("note", DAY, "resumed"), event("agent_end", -DAY, "in-flight")
    )

    def prune(*options):
        return commands.run("prune", *options, runscore_url=api.url, runscore_key=ADMIN_KEY)

    assert prune().returncode == 2
    assert prune("--older-than", "2026-03-01", "--dry-run").stdout.startswith("Would delete 1,100 session(s)")
    assert prune("--older-than", "2026-03-01").stdout == "Deleted 1,100 session(s).\n"
    assert (
        {row["session_id"] for row in api.events()}
        == {row["session_id"] for row in api.sessions()}
        == {"resumed", "in-flight"}
    )


def test_the_backup_and_restore_in_the_docs_bring_back_everything_and_work_in_flight(
    start, settings, server_urls, evaluator, commands, tmp_path
):
    api = start()
    api.add_run("scored", text="\0 é")
    api.result("scored")
    key = api.new_key("events:read", "evaluations:read")["key"]
    evaluator.on_post = evaluator.on_poll = pending(next_poll_secs=1)
    api.add_run("in-flight")
    eventually(lambda: evaluator.polls)
    export, evaluations = api.export("scored").content, api.evaluations()

    restored = create_database(server_urls[0], f"restored_{uuid.uuid4().hex}")
    given = {**settings, "new_database_url": restored, "nats_prefix": f"new_{uuid.uuid4().hex}"}
    environment = commands.environment(given)
    programs = f"PATH={postgres_folder_by_version()[max(postgres_folder_by_version())]}{os.pathsep}$PATH\n"
    run_shell(programs + blocks("docs/how-to/data.md", "sh")[-1], tmp_path, environment)
    api.stop()

    evaluator.on_poll = done(quality=1)
    api = start(database_url=restored, nats_prefix=given["nats_prefix"])
    with Api(api.url, key) as reader:
        assert (reader.export("scored").content, reader.evaluations(session_id="scored")) == (
            export,
            evaluations,
        )
    api.add_run("new")
    assert (api.result("in-flight")["attempt_count"], api.result("new")["status"]) == (1, "done")


def test_a_copy_of_a_stopped_data_folder_opens_elsewhere(commands, tmp_path):
    first = commands.start("up", "--data-dir", tmp_path / "first", admin_key=ADMIN_KEY)
    with Api(first.url) as api:
        api.add_run()
    first.terminate()
    first.wait(60)
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    with Api(commands.start("up", "--data-dir", tmp_path / "copy", admin_key=ADMIN_KEY).url) as api:
        assert len(api.events()) == 2


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/v1/prune?before=2999-01-01", b'{"dry_run": true}'),
        ("POST", "/v1/prune?before=2999-01-01", b"environment=staging"),
        ("DELETE", "/v1/sessions/s1", b'{"dry_run": true}'),
        ("DELETE", "/v1/sessions/s1?dry_run=true", b""),
    ],
)
def test_an_option_that_a_deletion_would_pass_over_is_refused(api, method, path, body):
    api.add_run()
    api.result()
    refused = api.request(method, path, content=body)
    assert (refused.status_code, "nothing was done" in refused.text) == (400, True)
    assert api.post("/v1/prune?before=2999-01-01", json={}).json()["deleted"] == 1


@pytest.mark.parametrize(
    ("facet", "event_type", "field"),
    [
        ("tool_names", "tool_use", "tool_name"),
        ("tool_names", "error", "tool_name"),
        ("tool_names", "model_response", "tool_name"),
        ("models", "tool_use", "model"),
        ("hook_names", "hook_triggered", "hook_name"),
        ("trigger_events", "tool_result", "trigger_event"),
    ],
)
def test_a_rare_name_is_listed_until_its_last_session_goes(start, monkeypatch, facet, event_type, field):
    monkeypatch.setattr(usage, "_SESSIONS_AT_EACH_END", 0)
    api = start("ingest", "query")
    api.add(*(event(event_type, 0, name, **{field: "rare"}) for name in "ab"))
    for name, left in (("a", ["rare"]), ("b", [])):
        api.delete(f"/v1/sessions/{name}").raise_for_status()
        assert api.read(f"/v1/events/{facet}") == left
