"""Making and deleting organisations, retention, a user's erasure, prices, webhooks and the record of changes."""

import json
from contextlib import closing

import pytest
from sqlmodel import SQLModel
from standardwebhooks import Webhook

from tests.support.api import event, eventually
from tests.support.clock import move_clock
from tests.support.evaluator import done, pending
from tests.support.servers import dump_as_text, refuse, sql
from tests.support.spans import chat, export


def test_a_slug_is_checked_and_free_again_once_its_organisation_is_gone_with_all_its_rows(
    api, settings, second
):
    for slug in ("Team", "a--b", "-a", "x" * 41, "sessions", "v1", "api", "sign-in", "", "a\n"):
        assert api.post("/v1/orgs", json={"slug": slug}).status_code == 422, slug
    assert api.delete("/v1/orgs/default").status_code == 409
    url = settings["database_url"]
    with closing(api.new_org("team")) as team:
        assert api.post("/v1/orgs", json={"slug": "team"}).status_code == 409
        api.post("/v1/evaluators", json={"name": "e", "url": second.url}, headers={"X-Runscore-Org": "team"})
        team.add_run(error="It broke")
        team.add_member("gone@example.com")
        team.post("/v1/traces", json=export(chat(2, 1)))
        team.evaluated()
        assert api.delete("/v1/orgs/team").json() == {"deleted": 1}
        assert team.get("/v1/sessions").status_code == 401
    assert api.read("/v1/audit")["entries"][0]["subject"] == "team"
    assert (
        "team"
        not in api.get(
            "/v1/audit", headers={"Authorization": f"Bearer {api.new_key('audit:read')['key']}"}
        ).text
    )
    with closing(api.new_org("team")) as anew:
        assert anew.sessions() == []
    move_clock(url, minutes=2)
    eventually(lambda: not sql(url, "SELECT FROM orgs WHERE id = 2"))
    of_orgs = [name for name, table in SQLModel.metadata.tables.items() if "org_id" in table.c]
    assert [name for name in of_orgs if sql(url, f"SELECT FROM {name} WHERE org_id = 2")] == []
    assert "gone@example.com" not in dump_as_text(url)


def test_retention_says_what_it_would_delete_and_then_runs_by_itself_by_last_arrival(api, settings):
    for name in ("old", "revived"):
        api.add_run(name)
    with closing(api.new_org("other")) as other:
        other.add_run("old")
        api.evaluated(2)
        move_clock(settings["database_url"], days=31)
        api.add(event("note", 0, "revived"))
        month = {"retention_days": 30}
        assert api.patch("/v1/orgs/default?dry_run=true", json=month).json()["expired_sessions"] == 1
        assert api.read("/v1/orgs/default")["retention_days"] is None
        only_settings = {"Authorization": f"Bearer {api.new_key('settings:write')['key']}"}
        assert api.patch("/v1/orgs/default", json=month, headers=only_settings).status_code == 403
        for days in (0, -1, 1.5, "30", True):
            assert api.patch("/v1/orgs/default", json={"retention_days": days}).status_code == 422

        api.patch("/v1/orgs/default", json=month)
        eventually(lambda: sql(settings["database_url"], "SELECT FROM orgs WHERE pruned_at IS NOT NULL"))
        assert [one["session_id"] for one in api.sessions()] == ["revived"]
        move_clock(settings["database_url"], days=31)
        eventually(lambda: api.read("/v1/audit", actor="retention")["entries"][1:])
        assert (len(api.sessions()), len(other.sessions())) == (0, 1)


def test_deleting_by_user_leaves_nothing_of_theirs_even_of_a_run_that_awaits_its_score(
    api, settings, evaluator
):
    def run(name, user):
        said = {
            "user_id": user,
            "goal": f"words of {user}",
            "tags": {"plan": user},
            "tool_name": user,
            "release": user,
        }
        api.add(
            event("agent_start", 0, name, **said), event("tool_result", 1, name, **said, error=f"no {user}")
        )
        api.add(event("agent_end", 2, name))

    evaluator.on_post = lambda call: done(kind=call.json["events"][0]["payload"]["user_id"])
    run("kept", "walrus")
    run("scored", "narwhal")
    api.evaluated(2)
    api.add(
        event("agent_start", 0, "shared", user_id="walrus"),
        event("human_input", 1, "shared", user_id="narwhal"),
    )
    evaluator.on_post = pending(next_poll_secs=600)
    run("waiting", "narwhal")
    eventually(lambda: api.jobs(status="polling"))
    api.post(
        "/v1/traces",
        json=export(chat(2, 1, user__id="narwhal"), chat(3, 1, trace="cd" * 16, note="narwhal2")),
    )

    assert api.post("/v1/prune").status_code == api.post("/v1/prune?user_id=").status_code == 400
    assert api.post("/v1/prune?user_id=narwhal&dry_run=true").json() == {"deleted": 0, "remaining": 3}
    assert api.post("/v1/prune?user_id=narwhal").json() == {"deleted": 3, "remaining": 0}
    eventually(lambda: "narwhal" not in dump_as_text(settings["database_url"]).replace("narwhal2", ""), 20)
    assert "narwhal2" in dump_as_text(settings["database_url"])
    assert [one["session_id"] for one in api.sessions()] == ["kept"]


def test_an_organisations_prices_reach_its_new_and_its_stored_sessions_and_nobody_elses(api):
    def call(of, name, **fields):
        of.add(event("model_response", 0, name, model="ours", input_tokens=1000, output_tokens=100, **fields))

    def costs(of):
        return {one["session_id"]: one["cost_usd"] for one in of.sessions()}

    call(api, "stored")
    api.patch("/v1/orgs/default", json={"prices": {"ours": {"input": 2, "output": 10, "cache_read": 0}}})
    call(api, "cached", cached_input_tokens=500)
    call(api, "stated", cost_usd=1)
    eventually(lambda: costs(api) == pytest.approx({"stored": 0.003, "cached": 0.002, "stated": 1}))
    with closing(api.new_org("other")) as other:
        call(other, "s")
        assert costs(other) == {"s": None}
    api.patch("/v1/orgs/default", json={"prices": {}})
    eventually(lambda: costs(api) == {"stored": None, "cached": None, "stated": 1})


def test_an_organisations_alerts_go_to_its_own_webhooks_alone(start, settings, evaluator, second, third):
    environments = {"alert_webhook_urls": third.url, "alert_webhook_secret": "s", "alert_check_secs": 0.1}
    api = start(
        **environments, allowed_urls=f"{second.url},{evaluator.url}", public_url="https://scores.example.com"
    )
    evaluator.on_post = done(tone=0.1)
    with closing(api.new_org("team")) as team:
        assert team.post("/v1/webhooks", json={"url": third.url}).status_code == 403
        assert team.post("/v1/webhooks", json={"url": "ftp://x"}).status_code == 422
        hook = team.post("/v1/webhooks", json={"url": f"{second.url}/services/a-path-that-is-secret"}).json()
        assert hook["shown_url"] == f"{second.url}/…cret"
        team.post("/v1/evaluators", json={"name": "e", "url": evaluator.url})
        for number in range(6):
            team.add_run(f"s{number}")
        team.evaluated(6)
        definition = {"filters": {"window": "all"}, "alerts": ["threshold"]}
        board = team.post("/v1/dashboards", json={"name": "d", "definition": definition}).json()
        (call,) = eventually(lambda: second.posts)
    text = Webhook(hook["secret"]).verify(call.body, call.headers)["text"]
    assert text.endswith(f"https://scores.example.com/team/dashboards/{board['id']}")
    assert (call.path, third.posts) == ("/services/a-path-that-is-secret", [])
    stored = dump_as_text(settings["database_url"])
    assert "a-path" not in stored
    assert hook["secret"] not in stored


def test_the_record_says_who_changed_what_and_holds_no_secret(api, second):
    key = api.new_key(name="agent")
    renewed = api.post(f"/v1/keys/{key['id']}/regenerate").json()["key"]
    api.post(f"/v1/keys/{key['id']}/disable")
    member = api.add_member("member@example.com")
    api.put(f"/v1/users/{member['id']}", json={"permission_set": "admin"})
    api.delete(f"/v1/users/{member['id']}")
    api.post("/v1/evaluators", json={"name": "own", "url": second.url, "token": "its-token"})
    api.patch("/v1/evaluators/own", json={"paused": True})
    api.delete("/v1/evaluators/own")
    api.patch("/v1/orgs/default", json={"redact": ["email"], "name": "Default"})
    api.add(event("agent_start"))
    backfill = api.post("/v1/backfills", json={"agent_id": "nobody"}).json()
    api.delete("/v1/sessions/s1")

    entries = api.walk("/v1/audit", "entries", limit=5)[::-1]
    assert [(one["action"], one["subject"]) for one in entries] == [
        *((f"key.{done}", "agent") for done in ("created", "regenerated", "disabled")),
        *((f"member.{done}", "member@example.com") for done in ("added", "changed", "disabled")),
        *((f"evaluator.{done}", "own") for done in ("created", "changed", "deleted")),
        ("settings.changed", "redact"),
        ("backfill.started", backfill["id"]),
        ("session.deleted", "s1"),
    ]
    assert ({one["actor"] for one in entries}, entries[4]["detail"]) == ({"key admin"}, "read-only → admin")
    assert not any(secret in json.dumps(entries) for secret in (key["key"], renewed, "its-token"))
    assert len(api.read("/v1/audit", action="member")["entries"]) == 3


def test_a_change_whose_entry_cannot_be_recorded_is_not_made(start, settings, second):
    api, url = start("ingest", "query"), settings["database_url"]
    api.add(event("agent_start"))
    api.post("/v1/labels", json={"labels": [{"session_id": "s1", "key": "ok", "value": True}]})
    api.post("/v1/evaluators", json={"name": "old", "url": second.url}).raise_for_status()
    api.post("/v1/orgs", json={"slug": "old"}).raise_for_status()
    key, member = api.new_key()["id"], api.add_member("ada@example.com")["id"]
    board = api.post("/v1/dashboards", json={"name": "d", "definition": {}}).json()["id"]
    refuse(url, "audit_entries", "true")
    before = sorted(dump_as_text(url).splitlines())
    for method, path, body in [
        ("POST", "keys", {"name": "new"}),
        ("POST", f"keys/{key}/regenerate", None),
        ("POST", f"keys/{key}/disable", None),
        ("POST", "users", {"email": "new@example.com"}),
        ("PUT", f"users/{member}", {"permission_set": "admin"}),
        ("POST", "auth/sign-in-link", {"email": "ada@example.com"}),
        ("DELETE", f"users/{member}", None),
        ("POST", "orgs", {"slug": "new"}),
        ("PATCH", "orgs/default", {"redact": ["email"]}),
        ("DELETE", "orgs/old", None),
        ("POST", "webhooks", {"url": second.url}),
        ("POST", "evaluators", {"name": "new", "url": second.url}),
        ("PATCH", "evaluators/old", {"paused": True}),
        ("POST", "backfills", {"evaluator": "old"}),
        ("DELETE", "evaluators/old", None),
        ("DELETE", f"dashboards/{board}", None),
        ("DELETE", "labels?key=ok", None),
        ("DELETE", "sessions/s1", None),
        ("POST", "prune?before=2999-01-01", None),
    ]:
        answer = api.request(method, f"/v1/{path}", json=body, headers={"Connection": "close"})
        assert (path, answer.status_code) == (path, 500)
    assert sorted(dump_as_text(url).splitlines()) == before
