"""Whom keys descend from, what becomes of them when one of those is disabled, and the last admin."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runscore_contracts.states import Permission
from tests.support.api import ADMIN_KEY, Api

ADA, BOB = "ada@example.com", "bob@example.com"


@pytest.fixture
def api(start, mailbox):
    return start("query", **mailbox.settings)


@pytest.fixture
def client_for(api, request):
    def client(secret, url=api.url):
        made = Api(url, secret)
        request.addfinalizer(made.close)
        return made

    return client


@pytest.fixture
def new_admin(api, mailbox, client_for):
    """Adds an admin, and gives a client that acts as them, with their `path` and `secret`."""

    def add(email):
        member = api.add_member(email, "admin")
        with closing(mailbox.signed_in_client(api, email)) as terminal:
            client = client_for(secret := terminal.cookies["ae_session"])
        client.path, client.secret = f"/v1/users/{member['id']}", secret
        return client

    return add


@pytest.fixture
def new_key(client_for):
    """Makes a key, and gives a client that acts as it, with its `id`, `path` and `secret`."""

    def make(maker, name, permissions=tuple(Permission)):
        key = maker.new_key(*permissions, name=name)
        client = client_for(key["key"])
        client.id, client.path, client.secret = key["id"], f"/v1/keys/{key['id']}", key["key"]
        return client

    return make


def names(keys):
    return [key["name"] for key in keys]


def working_keys(api):
    """Returns the origin and the ancestors' names of each key that is not disabled, by its name."""
    keys = [key for key in api.read("/v1/keys")[1:] if not key["revoked_at"]]
    return {key["name"]: (key["origin"], *names(key["ancestors"])) for key in keys}


def works(client):
    return client.get("/v1/auth/introspect").status_code == 200


def test_disabling_a_member_disables_every_key_that_descends_from_them_and_no_other(
    api, new_admin, new_key, signed_in
):
    ada, bob = new_admin(ADA), new_admin(BOB)
    child = new_key(parent := new_key(ada, "parent"), "child")
    browser = signed_in(api, child.secret)
    browser.post("/keys", data={"csrf": browser.csrf, "name": "from a page", "preset": "agent"})
    new_key(bob, "bob's")
    with closing(api.new_org("team")) as team:
        team.add_member(ADA, "admin")
        elsewhere = ada.post("/v1/keys", json={"name": "k"}, headers={"X-Runscore-Org": "team"}).json()
        assert working_keys(api)["from a page"] == ("made", "child", "parent", ADA)
        assert names(api.read(f"{ada.path}/keys")["keys"]) == ["parent", "child", "from a page"]

        assert names(bob.delete(ada.path).json()["disabled_keys"]) == ["parent", "child", "from a page"]
        assert team.read("/v1/keys")[1].items() <= elsewhere.items()
    api.post(f"{ada.path}/enable").raise_for_status()
    assert (works(parent), works(child), browser.get("/keys").status_code) == (False, False, 303)
    assert working_keys(api) == {"bob's": ("made", BOB)}
    entries = api.read("/v1/audit", action="key.disabled")["entries"]
    assert [(one["actor"], one["detail"]) for one in entries] == [(BOB, f"with {ADA}")] * 3


def test_a_kept_key_belongs_to_its_keeper_and_goes_with_them(api, new_admin, new_key):
    ada, bob = new_admin(ADA), new_admin(BOB)
    first = new_key(ada, "first")
    second = new_key(first, "second")
    third = new_key(second, "third")
    new_key(third, "fourth")
    for _ in range(2):
        bob.delete(ada.path, params={"keep": [second.id, third.id]}).raise_for_status()
        assert working_keys(api) == {"second": ("kept", BOB), "third": ("made", "second", BOB)}
    assert (works(first), works(third)) == (False, True)
    assert len(api.read("/v1/audit", action="key.kept")["entries"]) == 2
    api.delete(bob.path)
    assert working_keys(api) == {}


def test_a_keep_that_is_refused_changes_nothing(api, new_admin, new_key):
    ada, _ = new_admin(ADA), new_admin(BOB)
    own, others = new_key(ada, "own"), new_key(api, "other's", ["keys:disable"])
    child = new_key(own, "child")
    before = working_keys(api)
    refused = [
        api.delete(ada.path, params={"keep": [own.id, others.id]}),
        api.delete(ada.path, params={"keep": ""}),
        api.delete(ada.path, params={"dry_run": True}),
        api.request("DELETE", ada.path, json={"keep": [own.id]}),
        api.post(f"{own.path}/disable", json={"keep": [child.id]}),
        own.delete(ada.path, params={"keep": own.id}),
        others.post(f"{own.path}/disable", params={"keep": child.id}),
    ]
    assert [one.status_code for one in refused] == [400] * 5 + [403] * 2
    assert (working_keys(api), works(ada)) == (before, True)


def test_a_regenerated_key_passes_to_whoever_knows_its_new_secret_and_its_earlier_keys_do_not(
    api, new_admin, new_key, client_for
):
    ada, bob = new_admin(ADA), new_admin(BOB)
    shared = new_key(ada, "shared")
    new_key(shared, "before")
    renewed = client_for(bob.post(f"{shared.path}/regenerate").json()["key"])
    renewed = client_for(renewed.post(f"{shared.path}/regenerate").json()["key"])
    after = new_key(renewed, "after")
    assert working_keys(api) == {
        "shared": ("regenerated", BOB),
        "before": ("made", "shared", ADA),
        "after": ("made", "shared", BOB),
    }
    after.post(f"{shared.path}/regenerate").raise_for_status()
    assert working_keys(api)["shared"] == ("regenerated", "after", BOB)
    assert names(api.delete(ada.path).json()["disabled_keys"]) == ["before"]
    assert names(api.delete(bob.path).json()["disabled_keys"]) == ["shared", "after"]


def test_disabling_a_key_disables_the_keys_that_it_made_but_not_the_one_that_asks(api, new_key):
    old = new_key(api, "old")
    new, kept, _ = (new_key(old, name) for name in ("new", "kept", "dropped"))
    assert names(api.read(f"{old.path}/descendants")["keys"]) == ["new", "kept", "dropped"]
    assert names(new.read(f"{old.path}/descendants")["keys"]) == ["kept", "dropped"]
    answer = new.post(f"{old.path}/disable", params={"keep": kept.id}).json()
    assert (names(answer["disabled_keys"]), names(answer["kept_keys"])) == (["dropped"], ["kept"])
    assert working_keys(api) == {"new": ("made", "old", "admin"), "kept": ("kept", "new", "old", "admin")}


def test_no_key_outlives_its_maker_by_being_made_while_that_is_disabled(
    api, start, new_admin, new_key, client_for
):
    ada, _ = new_admin(ADA), new_admin(BOB)
    # The other service goes on honouring a key that it has seen for two seconds.
    remembered = client_for(new_key(ada, "maker").secret, start("query", wait_scale=1).url)
    assert works(remembered)
    with ThreadPoolExecutor(6) as pool:
        for number, maker in enumerate([ada, remembered] * 6):
            pool.submit(maker.post, "/v1/keys", json={"name": f"k{number}"})
            if number == 5:
                pool.submit(api.delete, ada.path)
    assert remembered.post("/v1/keys", json={"name": "late"}).status_code == 401
    assert working_keys(api) == {}


def test_a_removed_member_is_gone_with_their_keys_and_sign_ins_and_can_be_added_afresh(
    api, new_admin, new_key
):
    ada, bob = new_admin(ADA), new_admin(BOB)
    key = new_key(ada, "hers")
    assert ada.post(f"{ada.path}/remove").status_code == 403
    assert [bob.post(f"{ada.path}/remove").status_code for _ in range(2)] == [200, 404]
    assert [one["email"] for one in api.read("/v1/users")] == [BOB]
    assert api.add_member(ADA)["permission_set"] == "read-only"
    assert (works(ada), works(key)) == (False, False)
    assert api.read("/v1/audit", action="member.removed")["entries"][0]["subject"] == ADA


def test_the_last_admin_gives_nothing_up_unwarned(api, new_admin, new_key):
    ada, bob = new_admin(ADA), new_admin(BOB)
    own_key = new_key(ada, "own")
    api.delete(bob.path)
    api.add_member("lesser@example.com", "admin", permission_removed=["users:update"])
    for asker in (ada, own_key):
        for grant in ({}, {"permission_set": "admin", "permission_removed": ["users:update"]}):
            refused = asker.put(ada.path, json=grant)
            assert (refused.status_code, refused.json()["last_admin"]) == (409, True)
    assert own_key.delete(ada.path).status_code == 403
    assert ada.put(ada.path, json={"permission_set": "admin"}).json()["narrowed_keys"] == []
    demoted = ada.put(ada.path, json={"confirm_last_admin": True}).json()
    assert (demoted["permission_set"], names(demoted["narrowed_keys"])) == ("read-only", ["own"])
    assert own_key.get("/v1/keys").status_code == 403
    assert set(own_key.read("/v1/auth/introspect")["permissions"]) == {"events:add", *demoted["permissions"]}


def test_of_two_admins_who_demote_themselves_at_once_one_is_warned(new_admin):
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda admin: admin.put(admin.path, json={}), [new_admin(ADA), new_admin(BOB)])
    assert sorted(one.status_code for one in answers) == [200, 409]


def test_the_commands_list_keep_and_disable_keys_and_warn_the_last_admin(api, new_admin, new_key, commands):
    def run(*words, key=ADMIN_KEY, code=0):
        result = commands.run(*words, runscore_url=api.url, runscore_key=key)
        assert result.returncode == code, result.stderr
        return result

    ada = new_admin(ADA)
    parent = new_key(ada, "parent")
    new_key(new_key(parent, "child"), "grandchild")
    assert re.search(f"child +active .* made by key parent, from {ADA} ", run("keys").stdout)
    demote = "users", "edit", ADA, "--deny", "keys:create"
    assert "You are the last admin" in run(*demote, key=ada.secret, code=2).stderr
    assert "Their key parent now has only: " in run(*demote, "--yes", key=ada.secret).stderr

    listed = run("users", "disable", ADA, "--keep", "child", "--dry-run", "--json").stdout
    assert names(json.loads(listed)["keys"]) == ["parent", "grandchild"]
    assert "'chlid'" in run("users", "disable", ADA, "--keep", "chlid", code=2).stderr
    assert len(working_keys(api)) == 3
    removed = run("users", "remove", ADA, "--keep", "child", "--keep", "grandchild")
    assert (removed.stdout, "Also disabled the key parent" in removed.stderr) == ("Removed.\n", True)
    assert "grandchild" in run("keys", "disable", "child", "--dry-run").stdout
    assert "Also disabled the key grandchild" in run("keys", "disable", "child").stderr
    assert (working_keys(api), api.read("/v1/users")) == ({}, [])
