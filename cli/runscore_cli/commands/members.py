"""`runscore users`."""

import sys
from typing import Annotated, Any

import typer

from runscore.api import Api, ApiError
from runscore_cli import options as o
from runscore_cli.commands.keys import (
    Keep,
    ListOnly,
    confirm_keys_to_keep,
    parse_permissions,
    print_descendants,
    report_affected_keys,
)
from runscore_cli.display import confirm_at_terminal, print_json, print_table, report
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
def edit(
    email: Address,
    grant: o.Given,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Demote yourself even as the last admin.")] = False,
    as_json: o.Json = False,
) -> None:
    """Change what a member may do. --set drops their earlier exceptions."""
    api = TerminalApi()
    member = _find_member(api, email)
    # A new set starts afresh, or a demoted admin would keep what had been added.
    kept = None if grant.get("permission_set") else member
    fields = _grant_fields(grant, kept)
    try:
        changed = api.replace_permissions(member.id, **fields, confirm_last_admin=yes)
    except ApiError as error:
        if not error.fields.get("last_admin"):
            raise
        _confirm_demoting_last_admin()
        changed = api.replace_permissions(member.id, **fields, confirm_last_admin=True)
    print_json(api.last_json()) if as_json else _print_members(changed)
    for key in changed.narrowed_keys:
        report(f"Their key {key.name} now has only: {', '.join(key.permissions) or 'no permission'}.")


@users.command("remove", help="Take a member off the list, and disable their keys.")
@users.command("disable", help="Keep a member out of this organisation, and disable their keys.")
def disable_or_remove(
    context: typer.Context,
    email: Address,
    keep: Keep = None,
    dry_run: ListOnly = False,
    yes: o.Yes = False,
    as_json: o.Json = False,
) -> None:
    api, is_removal = TerminalApi(), context.info_name == "remove"
    member_id = _find_member(api, email).id
    descendants = api.member_keys(member_id)
    if dry_run:
        return print_descendants(api, descendants, keep, as_json)
    disable = api.remove_member if is_removal else api.disable_member
    member = disable(member_id, keep=confirm_keys_to_keep(descendants, keep, yes))
    if as_json:
        print_json(api.last_json())
    elif is_removal:
        print("Removed.")
    else:
        _print_members(member)
    return report_affected_keys(member)


@users.command()
def enable(email: Address, as_json: o.Json = False) -> None:
    """Let a disabled member back in. The keys that were disabled with them stay disabled."""
    api = TerminalApi()
    member = api.enable_member(_find_member(api, email).id)
    print_json(api.last_json()) if as_json else _print_members(member)


def _confirm_demoting_last_admin() -> None:
    warning = "You are the last admin, so no other member could give back what you give up."
    if not sys.stdin.isatty():
        raise CommandError(f"{warning} Nothing was changed; say --yes to go on.", Exit.USAGE)
    confirm_at_terminal(f"{warning} Go on?")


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
