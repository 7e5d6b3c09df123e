import time
from datetime import UTC, datetime, timedelta

import pytest

from runscore_contracts.states import Permission
from tests.support.api import ADMIN_KEY, eventually
from tests.support.servers import sql


@pytest.fixture
def api(start):
    return start("query", admin_email="ops@example.com")


def ask(api, secret, method="GET", path="/auth/introspect", **options):
    return api.request(method, f"/v1{path}", headers={"Authorization": f"Bearer {secret}"}, **options)


def test_a_new_key_adds_events_is_shown_once_and_is_stored_only_as_a_hash(api, settings):
    made = api.post("/v1/keys", json={"name": "agent"})
    key = made.json()
    assert (made.status_code, key["permissions"], key["ignored_permissions"]) == (201, ["events:add"], [])
    assert ask(api, key["key"]).json() == {
        "valid": True,
        "key_id": key["id"],
        "name": "agent",
        "org": "default",
        "permissions": ["events:add"],
    }
    assert api.read("/v1/keys")[1] == {
        name: key[name]
        for name in (
            "id",
            "name",
            "permissions",
            "created_at",
            "revoked_at",
            "expires_at",
            "origin",
            "ancestors",
        )
    }
    stored = str(sql(settings["database_url"], "SELECT * FROM api_keys"))
    assert key["id"] in stored
    assert key["key"] not in stored
    assert ADMIN_KEY not in stored


def test_a_secret_of_the_callers_own_is_used_and_not_echoed(api):
    key = api.new_key("issues:read", "events:read", "queries:read", key="x" * 32)
    assert "key" not in key
    assert (key["permissions"], key["ignored_permissions"]) == (
        ["events:read"],
        ["issues:read", "queries:read"],
    )
    assert ask(api, "x" * 32).status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"name": "taken"}, 409, "name"),
        ({"name": "ops@example.com"}, 409, "name"),
        ({"name": "k", "key": "x" * 32}, 409, "secret"),
        ({"name": "k", "key": ADMIN_KEY}, 409, "secret"),
        ({"name": "k", "key": "hunter2"}, 422, "key:"),
        ({"name": "k", "key": "é" * 32}, 422, "key:"),
        ({"name": " "}, 422, "name:"),
        ({"name": "a\0"}, 422, "name:"),
        ({"name": "k", "permission": ["events:read"]}, 422, "permission: this route has no such field"),
        ({"name": "k", "expires_at": "2001-01-01"}, 422, "expires_at:"),
    ],
)
def test_a_key_that_cannot_be_made_says_why(api, body, status, named):
    api.new_key(name="taken", key="x" * 32)
    response = api.post("/v1/keys", json=body)
    assert (response.status_code, named in response.json()["error"]) == (status, True)
    assert "hunter2" not in response.text


def test_a_body_sent_as_a_form_or_too_large_is_refused_by_name(api):
    as_form = api.post(
        "/v1/keys", content='{"name":"k"}', headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert "Content-Type: application/json" in as_form.json()["error"]
    too_large = api.post("/v1/keys", json={"name": "k" * 300_000})
    assert (too_large.status_code, sorted(too_large.json())) == (413, ["error", "request_id"])


def test_a_key_can_neither_grant_nor_take_over_more_than_it_has(api):
    delegate = api.new_key("keys:create", "keys:regenerate", "events:read")["key"]
    for body in ({"name": "a", "permissions": ["events:read", "events:add"]}, {"name": "b"}):
        assert ask(api, delegate, "POST", "/keys", json=body).json()["required_permission"] == "events:add"
    weaker = ask(api, delegate, "POST", "/keys", json={"name": "c", "permissions": ["events:read"]}).json()
    stronger = api.new_key("events:read", "keys:disable")
    assert ask(api, delegate, "POST", f"/keys/{stronger['id']}/regenerate").status_code == 403
    assert ask(api, stronger["key"]).status_code == 200

    renewed = ask(api, delegate, "POST", f"/keys/{weaker['id']}/regenerate").json()["key"]
    assert (ask(api, weaker["key"]).status_code, ask(api, renewed).status_code) == (401, 200)


def test_a_disabled_key_stops_here_at_once_and_elsewhere_within_five_seconds(api, start):
    wait_scale = 0.1
    elsewhere, key = start("ingest", wait_scale=wait_scale), api.new_key("events:add")
    assert (
        ask(elsewhere, key["key"], "POST", "/events").status_code == ask(api, key["key"]).status_code == 200
    )
    assert api.post(f"/v1/keys/{key['id']}/disable").json()["revoked_at"]
    assert ask(api, key["key"]).status_code == 401
    time.sleep(5 * wait_scale)
    assert ask(elsewhere, key["key"], "POST", "/events").status_code == 401
    assert [api.post(f"/v1/keys/{key['id']}/{verb}").status_code for verb in ("disable", "regenerate")] == [
        409,
        409,
    ]


def test_a_key_stops_when_it_expires(api, settings):
    key = api.new_key(expires_at=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    assert ask(api, key["key"]).status_code == 200
    sql(settings["database_url"], "UPDATE api_keys SET expires_at = expires_at - interval '1 hour'")
    eventually(lambda: ask(api, key["key"]).status_code == 401)


def test_the_bootstrap_admin_is_listed_and_cannot_be_changed(api):
    (admin,) = api.read("/v1/keys")
    assert (admin["name"], admin["permissions"]) == ("ops@example.com", list(Permission))
    assert api.read("/v1/auth/introspect")["key_id"] == admin["id"]
    for verb in ("disable", "regenerate"):
        assert api.post(f"/v1/keys/{admin['id']}/{verb}").status_code == 403
        assert api.post(f"/v1/keys/nonsense/{verb}").status_code == 404
