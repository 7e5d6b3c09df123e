"""The entry point."""

import io
import sys
from typing import Annotated

import typer

from runscore_cli import server_commands
from runscore_cli.commands import analysis, causes, data, evaluators, keys, labels, orgs, people
from runscore_cli.failure import CommandError, printable
from runscore_contracts import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A pretty traceback would print local variables, and with them keys and transcripts.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(server_commands.app)
app.add_typer(data.app)
app.add_typer(analysis.app)
app.add_typer(causes.app)
app.add_typer(labels.app)
app.add_typer(labels.labels, name="labels")
app.add_typer(evaluators.app, name="evaluators")
app.add_typer(keys.app, name="keys")
app.add_typer(orgs.orgs, name="orgs")
app.add_typer(people.users, name="users")
app.add_typer(people.app)
app.add_typer(orgs.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"runscore {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Score every finished AI-agent run with your own evaluator."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="runscore")
    except CommandError as error:
        print(f"runscore: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.code)
