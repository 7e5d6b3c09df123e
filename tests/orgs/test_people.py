"""Members, codes and terminals' sign-ins, and what keys may pass on."""

import json
import logging
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.api import ADMIN_KEY, Api, event, eventually
from tests.support.clock import move_clock
from tests.support.routes import MAY_DO_NOTHING
from tests.support.servers import dump_as_text

MEMBER = "member@example.com"


@pytest.fixture
def api(start, mailbox):
    return start("query", **mailbox.settings, admin_email="Root@example.com")


def verify(api, code, email=MEMBER):
    return api.post("/api/auth/otp/verify", json={"email": email, "code": code})


def ask(api, email=MEMBER):
    return api.post("/api/auth/otp/request", json={"email": email})


def test_a_code_signs_a_terminal_in_once_and_is_neither_stored_nor_logged(api, mailbox, settings, caplog):
    caplog.set_level(logging.INFO, "runscore")
    member = api.add_member(
        " Member@Example.com ", "standard", permission_removed=["events:read", "queries:read"]
    )
    with Api(api.url, None) as terminal:
        assert ask(terminal, "nobody@example.com").json() == ask(terminal).json()
        code = mailbox.next_code()
        assert [message["To"] for message in mailbox.messages] == [MEMBER]
        answer = verify(terminal, f"{code[:3]} {code[3:]}")
        assert answer.json() == {
            "user": {"id": member["id"], "email": MEMBER},
            "expires_in_secs": 14 * 86_400,
        }
        assert verify(terminal, code).status_code == 401
        assert not re.search(rf"\b{code}\b", dump_as_text(settings["database_url"]).replace(f".{code}", ""))
        assert not any(
            code in record.getMessage() for record in caplog.records if record.name.startswith("runscore")
        )

        (membership,) = terminal.read("/api/auth/session")["memberships"]
        assert (membership["org_slug"], membership["permissions"]) == ("default", member["permissions"])
        assert terminal.get("/api/evaluations/score-keys").status_code == 200
        assert terminal.get("/api/events").json()["error"] == "you lack events:read"
        for header in ({"Origin": "https://example.invalid"}, {"Sec-Fetch-Site": "cross-site"}):
            assert terminal.get("/api/sessions", headers=header).status_code == 403
        token = terminal.cookies["ae_session"]
        as_a_browsers = {"Cookie": f"runscore_{api.base_url.port}={token}; ae_session={token}"}
        assert [terminal.get(path, headers=as_a_browsers).status_code for path in ("/", "/v1/sessions")] == [
            303,
            401,
        ]
        assert terminal.post("/api/auth/logout").status_code == 200
        assert terminal.get("/api/auth/session", headers={"Cookie": f"ae_session={token}"}).status_code == 401


def test_asking_and_guessing_are_limited_alike_for_a_member_and_a_stranger(api, mailbox, settings):
    api.add_member(MEMBER)
    for email in ("stranger@example.com", MEMBER):
        assert [ask(api, email).status_code for _ in range(6)] == [200] * 5 + [429]
        assert [verify(api, "x", email).status_code for _ in range(6)] == [401] * 5 + [429]
    for _ in range(3):
        move_clock(settings["database_url"], minutes=16)
        assert [ask(api).status_code for _ in range(6)] == [200] * 5 + [429]
    move_clock(settings["database_url"], hours=1)
    assert "tomorrow" in ask(api).json()["error"]
    for email in ("a@b.c\nBcc: x@y.z", "a@b.c, d@e.f", "\u212aate@example.com", "nobody"):
        assert ask(api, email).status_code == 422


def test_a_mail_server_that_is_away_shows_in_the_status(start, monkeypatch):
    monkeypatch.setattr("runscore_runtime.faults._LASTING_SECS", 0)
    api = start("query", smtp_url="smtp://127.0.0.1:1", smtp_from="a@example.com")
    api.add_member(MEMBER)
    assert ask(api).status_code == 200
    assert eventually(lambda: api.read("/v1/status")["faults"])[0]["work"] == "mailing sign-in codes"


def test_nobody_grants_what_they_lack_or_changes_one_who_has_more(api, mailbox):
    manager = api.add_member(
        MEMBER, permission_added=[f"users:{verb}" for verb in ("read", "create", "update", "delete")]
    )
    owner = api.add_member("owner@example.com", "admin")
    root = api.read("/v1/users")[0]
    assert (root["email"], root["is_protected"]) == ("root@example.com", True)
    assert (
        api.delete(f"/v1/users/{root['id']}").status_code
        == api.put(f"/v1/users/{root['id']}", json={}).status_code
        == 403
    )
    assert api.post("/v1/users", json={"email": MEMBER.upper()}).status_code == 409
    with closing(mailbox.signed_in_client(api, MEMBER)) as terminal:
        refused = [
            terminal.post("/api/users", json={"email": "new@example.com", "permission_set": "standard"}),
            terminal.put(f"/api/users/{manager['id']}", json={"permission_added": ["keys:create"]}),
            terminal.put(f"/api/users/{owner['id']}", json={}),
            terminal.delete(f"/api/users/{owner['id']}"),
            terminal.delete(f"/api/users/{manager['id']}"),
            terminal.post("/api/auth/sign-in-link", json={"email": "owner@example.com"}),
        ]
        assert [one.status_code for one in refused] == [403] * 6
        assert (
            terminal.post("/api/users", json={"email": "new@example.com"}).json()["permission_set"]
            == "read-only"
        )


def test_disabling_holds_in_one_organisation_and_the_last_one_ends_every_sign_in(api, mailbox):
    with closing(api.new_org("team")) as team:
        member, _ = api.add_member(MEMBER), team.add_member(MEMBER, "admin")
        with closing(mailbox.signed_in_client(api, MEMBER)) as terminal:

            def statuses():
                each = ({"X-AgentEye-Org": slug} for slug in ("default", "team"))
                return [terminal.get("/api/sessions", headers=header).status_code for header in each]

            assert statuses() == [200, 200]
            assert [
                terminal.patch(f"/api/orgs/{one}", json={}).status_code for one in ("default", "team")
            ] == [403, 200]
            api.delete(f"/v1/users/{member['id']}")
            assert statuses() == [403, 200]
            team.delete(f"/v1/users/{member['id']}")
            team.post(f"/v1/users/{member['id']}/enable")
            assert statuses() == [401, 401]
    with closing(mailbox.signed_in_client(api, "root@example.com")) as root:
        assert [one["slug"] for one in root.read("/api/orgs")["orgs"]] == ["default", "team"]


@pytest.mark.parametrize("comes_back_by", ["enabling", "adding"])
def test_no_sign_in_or_code_returns_after_a_persons_last_organisation_was_deleted(
    api, mailbox, comes_back_by
):
    with closing(api.new_org("team")) as team:
        member = team.add_member(MEMBER)
    if comes_back_by == "enabling":
        api.delete(f"/v1/users/{api.add_member(MEMBER)['id']}")
    link = api.post("/v1/auth/sign-in-link", json={"email": MEMBER}, headers={"X-Runscore-Org": "team"})
    with closing(mailbox.signed_in_client(api, MEMBER)) as terminal:
        ask(api)
        unused_code = mailbox.next_code()
        api.delete("/v1/orgs/team")
        if comes_back_by == "enabling":
            api.post(f"/v1/users/{member['id']}/enable").raise_for_status()
        else:
            api.add_member(MEMBER)
        old = terminal.get("/api/sessions"), api.get(link.json()["path"]), verify(api, unused_code)
        assert [one.status_code for one in old] == [401] * 3
    with closing(mailbox.signed_in_client(api, MEMBER)) as terminal:
        assert terminal.get("/api/sessions").status_code == 200


def test_a_key_that_expires_passes_on_nothing_that_lasts_longer(api, settings):
    def after(**duration):
        return (datetime.now(UTC) + timedelta(**duration)).isoformat()

    lasting = api.new_key()
    own = api.new_key(
        "keys:create", "keys:regenerate", "users:create", name="short", expires_at=after(hours=1)
    )
    with Api(api.url, own["key"]) as short:
        assert short.new_key()["expires_at"] == own["expires_at"]
        refused = [
            short.post("/v1/keys", json={"name": "k", "permissions": [], "expires_at": after(days=1)}),
            short.post(f"/v1/keys/{lasting['id']}/regenerate"),
            short.post("/v1/users", json={"email": MEMBER, **MAY_DO_NOTHING}),
        ]
        assert [one.status_code for one in refused] == [403] * 3
    move_clock(settings["database_url"], hours=2)
    assert "expired" in api.post(f"/v1/keys/{own['id']}/regenerate").json()["error"]
    api.post(f"/v1/keys/{api.new_key(name='short')['id']}/disable")
    assert api.new_key(name="short")


def test_the_commands_set_an_organisation_up_and_a_person_works_in_it(start, mailbox, commands, settings):
    api = start("ingest", "query", **mailbox.settings)
    admin = {"runscore_url": api.url, "runscore_key": ADMIN_KEY, "runscore_org": "team"}
    assert commands.run("orgs", "create", "team", **admin | {"runscore_org": ""}).returncode == 0
    assert (
        "admin"
        in commands.run("users", "add", MEMBER, "--set", "admin", "--deny", "keys:create", **admin).stdout
    )
    for name in ("u1", "u2"):
        api.post(
            "/events", json=event("agent_start", 0, name, user_id=name), headers={"X-Runscore-Org": "team"}
        )
    move_clock(settings["database_url"], days=3)

    login = commands.spawn("login", MEMBER, "--url", api.url)
    login.communicate(f"{mailbox.next_code()}\n".encode(), 60)
    assert f"as {MEMBER}, in team" in login.log.read_text()
    assert (commands.home / "state/runscore/login.json").stat().st_mode & 0o077 == 0
    assert commands.run("prune", "--user", "u1").stdout == "Deleted 1 session(s).\n"
    refused = commands.run("orgs", "edit", "--retention", "2")
    assert (refused.returncode, "deletes 1 session(s)" in refused.stderr) == (2, True)
    edited = commands.run(
        "orgs", "edit", "--redact", "email,card", "--redact", r"A\d{1,3}", "--price", "m=1/2", "--json"
    )
    org = json.loads(edited.stdout)
    assert (org["redact"], org["prices"]["m"]["output"], org["retention_days"]) == (
        ["email", "card", r"A\d{1,3}"],
        2,
        None,
    )
    assert re.search(rf"{MEMBER} +sessions.pruned +of one user +1 session", commands.run("audit").stdout)
    assert commands.run("logout").stdout == "Signed out.\n"
    assert commands.run("whoami", runscore_url=api.url).returncode == 4
