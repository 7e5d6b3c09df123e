"""`runscore keys`."""

import sys
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.display import confirm_at_terminal, format_utc, print_json, print_table, report
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.access import AffectedKeys, DescendantKeys, Key
from runscore_contracts.fields import split_commas
from runscore_contracts.figures import count_with_noun
from runscore_contracts.states import Permission

keys = typer.Typer()

Name = Annotated[str, typer.Argument(help="The key's name.")]
Keep = Annotated[
    o.Many, typer.Option("--keep", metavar="KEY", help="A descendant key that is to go on working, as yours.")
]
ListOnly = Annotated[bool, o.flag("--dry-run", "Only list the keys that would be disabled too.")]


@keys.callback(invoke_without_command=True)
@keys.command("list")
def list_keys(context: typer.Context, as_json: o.Json = False) -> None:
    """List the keys."""
    if context.invoked_subcommand is not None:
        return None
    api = TerminalApi()
    found = api.keys()
    return print_json({"keys": api.last_json()}) if as_json else _print_keys(found)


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
def disable(
    name: Name, keep: Keep = None, dry_run: ListOnly = False, yes: o.Yes = False, as_json: o.Json = False
) -> None:
    """Stop a key from working, for good, with the keys that descend from it."""
    api = TerminalApi()
    key_id = _find_key_id(api, name)
    descendants = api.key_descendants(key_id)
    if dry_run:
        return print_descendants(api, descendants, keep, as_json)
    disabled = api.disable_key(key_id, keep=confirm_keys_to_keep(descendants, keep, yes))
    print_json(api.last_json()) if as_json else print("Disabled.")
    return report_affected_keys(disabled)


@keys.command()
def regenerate(name: Name, as_json: o.Json = False) -> None:
    """Replace a key's secret, and print the new one once. The key becomes yours."""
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


def _split_descendants(descendants: DescendantKeys, keep: o.Many) -> tuple[list[Key], list[Key]]:
    """Returns the keys that would be disabled, and those that `--keep` names."""
    named = set(keep or ())
    if strays := named - {word for key in descendants.keys for word in (key.name, str(key.id))}:
        message = (
            f"--keep: no working key called {min(strays)!r} descends from {descendants.ancestor.describe()}"
        )
        raise CommandError(f"{message}; nothing was changed", Exit.USAGE)
    kept = [key for key in descendants.keys if named & {key.name, str(key.id)}]
    return [key for key in descendants.keys if key not in kept], kept


def _report_unknown_owners(descendants: DescendantKeys) -> None:
    if descendants.unknown_owners:
        others = count_with_noun(descendants.unknown_owners, "other key")
        report(f"It is not known who made {others}, which will go on working; see `runscore keys`.")


def print_descendants(api: TerminalApi, descendants: DescendantKeys, keep: o.Many, as_json: bool) -> None:
    """Prints the keys that would be disabled too, for `--dry-run`."""
    doomed, _ = _split_descendants(descendants, keep)
    if as_json:
        print_json(api.last_json() | {"keys": [key.model_dump(mode="json") for key in doomed]})
    elif doomed:
        _print_keys(doomed)
    _report_unknown_owners(descendants)
    report(f"{count_with_noun(len(doomed), 'key')} would be disabled too. Nothing was changed.")


def confirm_keys_to_keep(descendants: DescendantKeys, keep: o.Many, yes: bool) -> list[UUID]:
    """Returns the ids of the keys that `--keep` names. At a terminal, it first asks about disabling the others."""
    doomed, kept = _split_descendants(descendants, keep)
    _report_unknown_owners(descendants)
    if doomed and not yes and sys.stdin.isatty():
        for key in doomed:
            report(f"  {key.name} ({key.describe_ancestry()})")
        confirm_at_terminal("These keys are disabled too, for good, unless --keep names them. Go on?")
    return [key.id for key in kept]


def report_affected_keys(affected: AffectedKeys) -> None:
    for key in affected.disabled_keys:
        report(f"Also disabled the key {key.name} ({key.describe_ancestry()}).")
    for key in affected.kept_keys:
        report(f"The key {key.name} is yours now. Its secret is the same, so regenerate it when you can.")


def _print_keys(found: list[Key]) -> None:
    rows, now = [], datetime.now(UTC)
    for key in found:
        times = map(format_utc, (key.created_at, key.expires_at))
        rows.append((key.name, key.state_at(now), *times, key.describe_ancestry(), " ".join(key.permissions)))
    print_table(("name", "state", "created (UTC)", "expires (UTC)", "descends from", "permissions"), rows)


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
