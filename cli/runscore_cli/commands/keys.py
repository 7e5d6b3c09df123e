"""The commands that manage keys."""

from datetime import datetime
from typing import Annotated

import typer

from runscore_cli import options as o

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The key's name.")]


@app.callback(invoke_without_command=True)
def keys(context: typer.Context, as_json: o.Json = False) -> None:
    """List, create, disable and regenerate API keys."""
    if context.invoked_subcommand is None:
        list_keys(as_json)


@app.command("list")
def list_keys(as_json: o.Json = False) -> None:
    """List the keys."""
    from runscore_cli.client.keys import show_keys

    show_keys(as_json=as_json)


@app.command()
def create(
    name: Name,
    permission: Annotated[
        o.Many, typer.Option("--permission", "-p", metavar="NAME", help="events:add if there is none.")
    ] = None,
    expires: Annotated[
        datetime | None, typer.Option(parser=o.future, metavar="WHEN", help="As in 90d, or a time.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Make a key, and print its secret once."""
    from runscore_cli.client.keys import create_key

    create_key(name, permission or [], expires, as_json=as_json)


@app.command()
def disable(name: Name, as_json: o.Json = False) -> None:
    """Stop a key from working, for good."""
    from runscore_cli.client.keys import disable_key

    disable_key(name, as_json=as_json)


@app.command()
def regenerate(name: Name, as_json: o.Json = False) -> None:
    """Replace a key's secret, and print the new one once."""
    from runscore_cli.client.keys import regenerate_key

    regenerate_key(name, as_json=as_json)
