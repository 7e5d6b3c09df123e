"""The lists of names stay right as sessions go, and hold nothing that is unique to a session."""

import asyncio

import pytest

from runscore_domain import facets
from runscore_store.database.scope import Scope
from runscore_store.records.facets import forgetting, names, usage
from tests.support import evaluators
from tests.support.api import event, eventually
from tests.support.labelled import post
from tests.support.servers import dump_as_text, holding, sql, with_database
from tests.support.spans import agent, chat, export


def run_with_unique_ids(name, **tags):
    ids = {"user_id": f"user,{name}", "task_id": f"task,{name}"}
    return event("agent_start", 0, name, **ids, tags={"plan": "pro", "request": f"{name},x:y", **tags})


@pytest.mark.parametrize("longest_list", [3, 1000])
def test_users_tasks_and_tags_are_listed_found_and_not_split_with_or_without_a_list(
    start, settings, signed_in, monkeypatch, longest_list
):
    monkeypatch.setattr(facets, "LONGEST_LIST", longest_list)
    monkeypatch.setattr(usage, "_SESSIONS_AT_EACH_END", 0)
    api = start("ingest", "query")
    api.add(*(run_with_unique_ids(name) for name in "abc"))
    api.add(run_with_unique_ids("d", **{'odd:"key': "v"}), run_with_unique_ids("e", **{'odd:"key': "v"}))
    with api.new_org("other") as other:
        other.add(run_with_unique_ids("z"))
    api.delete("/v1/sessions/e").raise_for_status()

    kinds = {kind for (kind,) in sql(settings["database_url"], "SELECT kind FROM facets WHERE org_id = 1")}
    assert kinds & {"user_id", "task_id", "tag"} == ({"tag"} if longest_list == 1000 else set())
    assert api.read("/v1/events/user_ids") == [f"user,{name}" for name in "abcd"]
    assert api.read("/v1/events/task_ids") == [f"task,{name}" for name in "abcd"]
    requests = [f"request:{name},x:y" for name in "abcd"]
    assert api.read("/v1/events/tags") == ['"odd:\\"key":v', "plan:pro", *requests]
    browser = signed_in(api)
    for name, value in (("user_id", "user,b"), ("task_id", "task,b"), ("tag", "request:b,x:y")):
        assert [one["session_id"] for one in api.sessions(**{name: value})] == ["b"]
        assert browser.read("/default/choices", of=name, holding=value.upper()) == {value: value}
    grid = browser.get("/default/sessions?window=all").text
    assert '<option value="user,d">' in grid
    assert ('<option value="plan:pro">' in grid, 'data-choices="tag"' in grid) == (
        longest_list > 3,
        longest_list == 3,
    )

    def tag_keys():
        return with_database(
            settings["database_url"], lambda db: names.list_names(db, Scope(1), facets.TAG_KEY)
        )

    assert tag_keys() == ['odd:"key', "plan", "request"]
    api.delete("/v1/sessions/d").raise_for_status()
    assert tag_keys() == ["plan", "request"]


def test_names_wait_for_a_stuck_writer_that_nobody_else_waits_for_and_the_scheduler_then_forgets_them(
    start, settings, monkeypatch
):
    monkeypatch.setattr(forgetting, "_WAIT_FOR_WRITERS_SECS", 0.1)
    api = start("ingest", "query")
    api.add(event("note", model="retired"))
    with (
        api.new_org("other") as other,
        holding(settings["database_url"], "LOCK facets IN ROW EXCLUSIVE MODE"),
    ):
        assert api.delete("/v1/sessions/s1").json() == {"deleted": 1}
        other.add(event("note", model="new"))
        assert api.read("/v1/events/models") == ["retired"]
    start("scheduler")
    eventually(lambda: api.read("/v1/events/models") == [])


def test_a_name_and_its_failure_group_stay_when_they_are_written_after_the_sweep_found_them_unused(
    start, monkeypatch
):
    api = start("ingest", "query")
    api.add(event("tool_result", 0, "going", tool_name="pay", error="declined"))
    settle = forgetting._settle_doubts

    async def write_and_settle(*arguments):
        await asyncio.to_thread(
            api.add, event("tool_result", 0, "staying", tool_name="pay", error="declined")
        )
        await settle(*arguments)

    monkeypatch.setattr(forgetting, "_settle_doubts", write_and_settle)
    api.delete("/v1/sessions/going").raise_for_status()
    assert api.read("/v1/events/tool_names") == ["pay"]
    assert "declined" in api.get("/v1/failures").text


def test_erasure_finds_a_user_in_any_held_span_and_leaves_the_id_in_no_list(start, settings):
    api = start("ingest", "query")
    api.add(event("agent_start", 5, "run", user_id="narwhal", tags={"who": "narwhal"}))
    api.add(
        event("agent_start", 0, "run", tags={"who": "someone"}),
        event("agent_start", 9, "run", tags={"who": "x"}),
    )

    def send(*spans, **resource):
        api.post("/v1/traces", json=export(*spans, **resource)).raise_for_status()

    send(chat(2, 1, trace="01" * 16, note="kept \\u0000 narwhal2"))
    send(chat(2, 1, trace="02" * 16, metadata='{"user_id": "narwhal", "odd": "\\u0000"}'))
    send(chat(2, 1, trace="03" * 16), enduser__id="narwhal")
    send(agent(1, None, "bot", trace="04" * 16, session__id="traced"))
    send(chat(3, 2, trace="04" * 16, user__id="narwhal"))

    assert api.post("/v1/prune?user_id=narwhal").json() == {"deleted": 2, "remaining": 0}
    stored = dump_as_text(settings["database_url"])
    assert ("narwhal2" in stored, "narwhal" in stored.replace("narwhal2", "")) == (True, False)


def test_erasure_finds_a_user_in_a_tag_and_leaves_the_id_in_no_backfill_or_audit_entry(api, settings, second):
    api.add(event("agent_start", 0, "run", tags={"userId": "narwhal"}), event("agent_start", 0, "kept"))
    evaluators.add(api, "vip", second, filters={"user_id": ["narwhal", "narwhal2"]})
    evaluators.change(api, "vip", filters={})
    api.post("/v1/backfills", json={"user_id": ["narwhal", "bo"]}).raise_for_status()

    assert api.post("/v1/prune?user_id=narwhal").json() == {"deleted": 1, "remaining": 0}
    stored = dump_as_text(settings["database_url"])
    assert ("narwhal2" in stored, "narwhal" in stored.replace("narwhal2", "")) == (True, False)


def test_erasure_matches_a_user_from_before_and_after_redaction_was_turned_on(start, settings):
    api, url, user = start("ingest", "query"), settings["database_url"], "ann@example.com"

    def send_run_span_and_feedback(name, trace):
        api.add(
            event("agent_start", 0, name, user_id=user), event("agent_start", 0, f"{name}-bo", user_id="bo")
        )
        api.post("/v1/traces", json=export(chat(2, 1, trace=trace * 16, user__id=user))).raise_for_status()
        feedback = {
            "session_id": f"{name}-bo",
            "key": "thumbs",
            "value": True,
            "source": "user",
            "author": user,
        }
        assert post(api, feedback)["accepted"] == 1

    send_run_span_and_feedback("before", "01")
    api.patch("/v1/orgs/default", json={"redact": ["email"]}).raise_for_status()
    send_run_span_and_feedback("after", "02")
    (hashed,) = set(api.read("/v1/events/user_ids")) - {user, "bo"}
    alert = """INSERT INTO alerts (org_id, dashboard_id, dashboard_name, kind, message, why)
               VALUES (1, gen_random_uuid(), 'd', 'regression', 'm', 'Most are of the user ' || $1)"""
    for form in (user, hashed):
        sql(url, alert, form)

    assert api.post("/v1/prune", params={"user_id": user}).json() == {"deleted": 2, "remaining": 0}
    stored = dump_as_text(url)
    assert (user in stored, hashed in stored, sql(url, "SELECT FROM spans UNION ALL SELECT FROM labels")) == (
        False,
        False,
        [],
    )
    assert api.read("/v1/events/user_ids") == ["bo"]
