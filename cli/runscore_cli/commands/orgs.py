"""The commands for organisations."""

import re
from typing import Annotated, Any

import typer

from runscore_cli import options as o

app, orgs = typer.Typer(), typer.Typer()

Slug = Annotated[str, typer.Argument(help="The organisation's slug.")]
AnySlug = Annotated[str | None, typer.Argument(help="The current organisation if left out.")]
Name = Annotated[str | None, typer.Option("--name", metavar="TEXT", help="What pages call it.")]


@orgs.callback(invoke_without_command=True)
def organisations(context: typer.Context, as_json: o.Json = False) -> None:
    """List, create and set up organisations."""
    if context.invoked_subcommand is None:
        list_orgs(as_json)


@orgs.command("list")
def list_orgs(as_json: o.Json = False) -> None:
    """List yours."""
    from runscore_cli.client.orgs import show_orgs

    show_orgs(as_json=as_json)


@orgs.command()
def create(slug: Slug, name: Name = None, as_json: o.Json = False) -> None:
    """Make one. This is the instance admin's."""
    from runscore_cli.client.orgs import create_org

    create_org(slug, name, as_json=as_json)


@orgs.command()
def use(slug: Slug) -> None:
    """Work in this one from now on, after `login`."""
    from runscore_cli.client.login import use_org

    use_org(slug)


@orgs.command()
def show(slug: AnySlug = None, as_json: o.Json = False) -> None:
    """Show its settings."""
    from runscore_cli.client.orgs import show_org

    show_org(slug, as_json=as_json)


@orgs.command()
def edit(
    slug: AnySlug = None,
    name: Name = None,
    retention: Annotated[str | None, typer.Option(metavar="DAYS", help="As in 90, or forever.")] = None,
    redact: Annotated[
        o.Many,
        typer.Option(
            metavar="KIND", help="email, card, phone, secret, a pattern, or none. It replaces the list."
        ),
    ] = None,
    price: Annotated[
        o.Many,
        typer.Option(metavar="MODEL=IN/OUT", help="Dollars for a million tokens; then cache read and write."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    yes: o.Yes = False,
    as_json: o.Json = False,
) -> None:
    """Set its retention, redaction and prices."""
    from runscore_cli.client.orgs import change_org

    changes: dict[str, Any] = {} if name is None else {"name": name}
    if retention is not None:
        if not (retention == "forever" or retention.removesuffix("d").isdecimal()):
            raise typer.BadParameter("give a number of days, or forever", param_hint="--retention")
        changes["retention_days"] = None if retention == "forever" else int(retention.removesuffix("d"))
    if redact:
        # A comma parts kinds, and in a pattern it is the pattern's.
        rules = (
            one.replace(" ", "").split(",") if re.fullmatch("[a-z]+(, ?[a-z]+)+", one) else [one]
            for one in redact
        )
        changes["redact"] = [rule for each in rules for rule in each if rule != "none"]
    change_org(slug, changes, price or [], dry_run=dry_run, confirmed=yes, as_json=as_json)


@orgs.command()
def delete(slug: Slug, yes: o.Yes = False) -> None:
    """Delete one, with all its data. This is the instance admin's."""
    from runscore_cli.client.orgs import delete_org

    delete_org(slug, confirmed=yes)


@app.command()
def audit(
    actor: Annotated[str | None, typer.Option(metavar="WHO", help="An address, or `key NAME`.")] = None,
    action: Annotated[str | None, typer.Option(metavar="WHAT", help="As in key, or member.added.")] = None,
    limit: o.Limit = 50,
    show_all: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List who changed what."""
    from runscore_cli.client.orgs import show_changes

    show_changes(None if show_all else limit, actor, action, as_json=as_json)
