"""`runscore users`."""

from typing import Any

from runscore_cli.client.api import Api, connect
from runscore_cli.client.keys import typed_permissions
from runscore_cli.display import print_json, print_table
from runscore_cli.failure import CommandError, Exit


def _show(members: list[dict[str, Any]]) -> None:
    rows = (
        (
            one["email"],
            "disabled" if one["disabled_at"] else "active",
            "instance admin" if one["is_protected"] else one["permission_set"],
            " ".join(one["permission_added"]),
            " ".join(one["permission_removed"]),
        )
        for one in members
    )
    print_table(("address", "state", "set", "and also", "but not"), rows)


def _show_one(member: dict[str, Any], as_json: bool) -> None:
    print_json(member) if as_json else _show([member])


def show_members(*, as_json: bool) -> None:
    members = connect().read("/users")
    print_json({"users": members}) if as_json else _show(members)


def _member(api: Api, email: str) -> dict[str, Any]:
    for member in api.read("/users"):
        if email.strip().lower() in (member["email"], member["id"]):
            return dict(member)
    raise CommandError("no member has that address", Exit.NOT_FOUND)


def _grant(
    permission_set: str | None, allow: list[str], deny: list[str], was: dict[str, Any]
) -> dict[str, Any]:
    added, removed = typed_permissions(allow, "--allow"), typed_permissions(deny, "--deny")
    return {
        "permission_set": permission_set or was.get("permission_set"),
        "permission_added": sorted({*was.get("permission_added", ()), *added} - set(removed)),
        "permission_removed": sorted(set(was.get("permission_removed", ())) - set(added) | set(removed)),
    }


def add_member(
    email: str, permission_set: str | None, allow: list[str], deny: list[str], *, as_json: bool
) -> None:
    body = {"email": email, **_grant(permission_set, allow, deny, {})}
    _show_one(connect().call("POST", "/users", json=body).json(), as_json)


def change_member(
    email: str, permission_set: str | None, allow: list[str], deny: list[str], *, as_json: bool
) -> None:
    """A new set starts afresh, or a demoted admin would keep what had been added."""
    api = connect()
    member = _member(api, email)
    body = _grant(permission_set, allow, deny, {} if permission_set else member)
    _show_one(api.call("PUT", f"/users/{member['id']}", json=body).json(), as_json)


def switch_member(email: str, *, on: bool, as_json: bool) -> None:
    api = connect()
    path = f"/users/{_member(api, email)['id']}"
    _show_one((api.call("POST", f"{path}/enable") if on else api.call("DELETE", path)).json(), as_json)
