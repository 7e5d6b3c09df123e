"""`runscore users`."""

from typing import Annotated, Any

import typer

from runscore.api import Api
from runscore_cli import options as o
from runscore_cli.commands.keys import parse_permissions
from runscore_cli.display import print_json, print_table
from runscore_cli.failure import CommandError, Exit
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.people import Member

users = typer.Typer()

Address = Annotated[str, typer.Argument(metavar="EMAIL", help="The member's address.")]

_GRANT = {
    "permission_set": o.single("--set", metavar="SET", help="read-only, standard or admin."),
    "allow": o.repeatable("--allow", metavar="PERMISSION", help="Besides the set's."),
    "deny": o.repeatable("--deny", metavar="PERMISSION", help="Taken from the set's."),
}


@users.callback(invoke_without_command=True)
@users.command("list")
def list_members(context: typer.Context, as_json: o.Json = False) -> None:
    """List the members."""
    if context.invoked_subcommand is None:
        api = TerminalApi()
        members = api.members()
        print_json({"users": api.last_json()}) if as_json else _print_members(*members)


@users.command()
@o.with_options(_GRANT)
def add(email: Address, grant: o.Given, as_json: o.Json = False) -> None:
    """Add a member, who is read-only unless --set says otherwise."""
    fields, api = _grant_fields(grant, None), TerminalApi()
    member = api.add_member(email=email, **fields)
    print_json(api.last_json()) if as_json else _print_members(member)


@users.command()
@o.with_options(_GRANT)
def edit(email: Address, grant: o.Given, as_json: o.Json = False) -> None:
    """Change what a member may do. --set drops their earlier exceptions."""
    api = TerminalApi()
    member = _find_member(api, email)
    # A new set starts afresh, or a demoted admin would keep what had been added.
    kept = None if grant.get("permission_set") else member
    member = api.replace_permissions(member.id, **_grant_fields(grant, kept))
    print_json(api.last_json()) if as_json else _print_members(member)


@users.command("enable", help="Let a disabled member back in.")
@users.command("disable", help="Keep a member out of this organisation.")
def disable_or_enable(context: typer.Context, email: Address, as_json: o.Json = False) -> None:
    api = TerminalApi()
    switch = api.enable_member if context.info_name == "enable" else api.disable_member
    member = switch(_find_member(api, email).id)
    print_json(api.last_json()) if as_json else _print_members(member)


def _print_members(*members: Member) -> None:
    rows = []
    for member in members:
        state = "disabled" if member.disabled_at else "active"
        permission_set = "instance admin" if member.is_protected else member.permission_set
        exceptions = map(" ".join, (member.permission_added, member.permission_removed))
        rows.append((member.email, state, permission_set, *exceptions))
    print_table(("address", "state", "set", "and also", "but not"), rows)


def _find_member(api: Api, email: str) -> Member:
    for member in api.members():
        if email.strip().lower() in (member.email, str(member.id)):
            return member
    raise CommandError("no member has that address", Exit.NOT_FOUND)


def _grant_fields(grant: o.Given, kept: Member | None) -> dict[str, Any]:
    """Returns the API's fields for the typed options, laid over what the member `kept` has now."""
    allowed, denied = (set(parse_permissions(grant.get(name), f"--{name}")) for name in ("allow", "deny"))
    added, removed = (kept.permission_added, kept.permission_removed) if kept else ([], [])
    return {
        "permission_set": kept.permission_set if kept else grant.get("permission_set") or None,
        "permission_added": sorted({*added, *allowed} - denied),
        "permission_removed": sorted((set(removed) - allowed) | denied),
    }
