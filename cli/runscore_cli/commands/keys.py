"""`runscore keys`."""

from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import format_utc, print_json, print_table, report
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.fields import split_commas
from runscore_contracts.states import Permission

keys = typer.Typer()

Name = Annotated[str, typer.Argument(help="The key's name.")]


@keys.callback(invoke_without_command=True)
@keys.command("list")
def list_keys(context: typer.Context, as_json: o.Json = False) -> None:
    """List the keys."""
    if context.invoked_subcommand is not None:
        return None
    api = TerminalApi()
    found, now = api.keys(), datetime.now(UTC)
    if as_json:
        return print_json({"keys": api.last_json()})
    rows = []
    for key in found:
        times = map(format_utc, (key.created_at, key.expires_at))
        rows.append((key.name, key.state_at(now), *times, " ".join(key.permissions)))
    return print_table(("name", "state", "created (UTC)", "expires (UTC)", "permissions"), rows)


@keys.command()
def create(
    name: Name,
    permission: Annotated[
        o.Many, typer.Option("--permission", "-p", metavar="NAME", help="events:add if there is none.")
    ] = None,
    expires: Annotated[
        datetime | None, typer.Option(parser=o.parse_future, metavar="WHEN", help="As in 90d, or a time.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Make a key, and print its secret once."""
    permissions, api = parse_permissions(permission, "--permission"), TerminalApi()
    created = api.create_key(name=name, permissions=permissions or None, expires_at=expires)
    _print_secret(api, created.key, as_json)


@keys.command()
def disable(name: Name, as_json: o.Json = False) -> None:
    """Stop a key from working, for good."""
    api = TerminalApi()
    api.disable_key(_find_key_id(api, name))
    print_json(api.last_json()) if as_json else print("Disabled.")


@keys.command()
def regenerate(name: Name, as_json: o.Json = False) -> None:
    """Replace a key's secret, and print the new one once."""
    api = TerminalApi()
    _print_secret(api, api.regenerate_key(_find_key_id(api, name)).key, as_json)


def parse_permissions(typed: o.Many, option: str) -> list[str]:
    names = split_commas(typed or [])
    if not all(split_commas([one]) for one in typed or []):
        raise CommandError(f"{option} is empty; give it a value, or leave it out", Exit.USAGE)
    # The server passes over names that it does not know, but here such a name is a typing mistake.
    if unknown := set(names) - set(Permission):
        choices = ", ".join(Permission)
        raise CommandError(f"no permission is called {min(unknown)}; choose from {choices}", Exit.USAGE)
    return names


def _print_secret(api: TerminalApi, secret: str | None, as_json: bool) -> None:
    """The secret is alone on standard output, for `KEY=$(runscore keys create ...)`."""
    print_json(api.last_json()) if as_json else print(secret)
    report("Keep this key now: it is not shown again.")


def _find_key_id(api: Api, name: str) -> UUID:
    """Among several keys with one name, only the newest can be alive."""
    for key in reversed(api.keys()):
        if name in (key.name, str(key.id)):
            return key.id
    raise CommandError("no key has that name or id", Exit.NOT_FOUND)
