"""`runscore keys`."""

import sys
from datetime import UTC, datetime
from typing import Any

from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, print_table, utc_time
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.access import Key
from runscore_contracts.fields import split_commas
from runscore_contracts.states import Permission


def show_keys(*, as_json: bool) -> None:
    keys = connect().read("/keys")
    if as_json:
        return print_json({"keys": keys})
    rows = (
        (
            key.name,
            key.state_at(datetime.now(UTC)),
            utc_time(key.created_at),
            utc_time(key.expires_at),
            " ".join(key.permissions),
        )
        for key in map(Key.model_validate, keys)
    )
    return print_table(("name", "state", "created (UTC)", "expires (UTC)", "permissions"), rows)


def typed_permissions(given: list[str], option: str) -> list[str]:
    wanted = split_commas(given)
    if not all(split_commas([one]) for one in given):
        raise CommandError(f"{option} is empty; give it a value, or leave it out", Exit.USAGE)
    # The server passes over names that it does not know, but here one is a typing mistake.
    if unknown := sorted(set(wanted) - set(Permission)):
        raise CommandError(
            f"no permission is called {unknown[0]}; choose from {', '.join(Permission)}", Exit.USAGE
        )
    return wanted


def create_key(name: str, permissions: list[str], expires_at: datetime | None, *, as_json: bool) -> None:
    wanted = typed_permissions(permissions, "--permission")
    body = {"name": name, "permissions": wanted or None, "expires_at": expires_at and expires_at.isoformat()}
    _show_secret(connect().call("POST", "/keys", json=body).json(), as_json)


def disable_key(name: str, *, as_json: bool) -> None:
    api = connect()
    key = api.call("POST", f"/keys/{_id_of(api, name)}/disable").json()
    print_json(key) if as_json else print("Disabled.")


def regenerate_key(name: str, *, as_json: bool) -> None:
    api = connect()
    _show_secret(api.call("POST", f"/keys/{_id_of(api, name)}/regenerate").json(), as_json)


def _show_secret(answer: dict[str, Any], as_json: bool) -> None:
    """Alone on standard output, for `KEY=$(runscore keys create ...)`."""
    print_json(answer) if as_json else print(answer["key"])
    print("Keep this key now: it is not shown again.", file=sys.stderr)


def _id_of(api: Api, name: str) -> str:
    """Of several with one name, only the newest can be alive."""
    for key in map(Key.model_validate, reversed(api.read("/keys"))):
        if name in (key.name, str(key.id)):
            return str(key.id)
    raise CommandError("no key has that name or id", Exit.NOT_FOUND)
