"""The commands for signing in, and for members."""

from typing import Annotated

import typer

from runscore_cli import options as o

app, users = typer.Typer(), typer.Typer()

Address = Annotated[str, typer.Argument(metavar="EMAIL", help="The member's address.")]
Set = Annotated[str | None, typer.Option("--set", metavar="SET", help="read-only, standard or admin.")]
Allow = Annotated[o.Many, typer.Option(metavar="PERMISSION", help="Besides the set's.")]
Deny = Annotated[o.Many, typer.Option(metavar="PERMISSION", help="Taken from the set's.")]


@app.command()
def login(
    email: Annotated[str | None, typer.Argument(help="Your address.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="In place of RUNSCORE_URL.")] = None,
    org: Annotated[str | None, typer.Option(metavar="SLUG", help="The organisation to work in.")] = None,
) -> None:
    """Sign in with a mailed code, so that commands need no key."""
    from runscore_cli.client.login import log_in

    log_in(email, url, org)


@app.command()
def logout() -> None:
    """End that sign-in."""
    from runscore_cli.client.login import log_out

    log_out()


@app.command()
def whoami(as_json: o.Json = False) -> None:
    """Say who commands act as, and in which organisation."""
    from runscore_cli.client.login import who_am_i

    who_am_i(as_json=as_json)


@app.command("sign-in")
def sign_in(
    email: Annotated[
        str | None, typer.Argument(help="A member's address, if you are the instance admin.")
    ] = None,
) -> None:
    """Print a link that signs one browser in."""
    from runscore_cli.client.login import print_sign_in_link

    print_sign_in_link(email)


@users.callback(invoke_without_command=True)
def members(context: typer.Context, as_json: o.Json = False) -> None:
    """List, add, change and disable members."""
    if context.invoked_subcommand is None:
        list_members(as_json)


@users.command("list")
def list_members(as_json: o.Json = False) -> None:
    """List the members."""
    from runscore_cli.client.members import show_members

    show_members(as_json=as_json)


@users.command()
def add(
    email: Address,
    permission_set: Set = None,
    allow: Allow = None,
    deny: Deny = None,
    as_json: o.Json = False,
) -> None:
    """Add a member, who is read-only unless --set says otherwise."""
    from runscore_cli.client.members import add_member

    add_member(email, permission_set, allow or [], deny or [], as_json=as_json)


@users.command()
def edit(
    email: Address,
    permission_set: Set = None,
    allow: Allow = None,
    deny: Deny = None,
    as_json: o.Json = False,
) -> None:
    """Change what a member may do. --set drops their earlier exceptions."""
    from runscore_cli.client.members import change_member

    change_member(email, permission_set, allow or [], deny or [], as_json=as_json)


@users.command()
def disable(email: Address, as_json: o.Json = False) -> None:
    """Keep a member out of this organisation."""
    from runscore_cli.client.members import switch_member

    switch_member(email, on=False, as_json=as_json)


@users.command()
def enable(email: Address, as_json: o.Json = False) -> None:
    """Let a disabled member back in."""
    from runscore_cli.client.members import switch_member

    switch_member(email, on=True, as_json=as_json)
