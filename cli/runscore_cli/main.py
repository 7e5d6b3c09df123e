"""The entry point. It imports only the command that was typed, so that `runscore --help` is quick."""

import importlib
import io
import keyword
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from runscore_cli.failure import as_command_error, printable
from runscore_contracts import __version__

# For each module, its commands with their summaries. A command is the function, or the group, of that name.
COMMANDS = {
    "server_commands": {
        "up": "Run all four services on one port.",
        "demo": "Run `up` with the reference evaluator and simulated agents.",
        "serve": "Run one service. Any number of copies may run.",
        "migrate": "Bring the schema and the streams up to date.",
        "judge": "Serve an evaluator that asks a model about a rubric.",
        "try": "Replay exported sessions through an evaluator.",
    },
    "commands.events": {
        "send": "Send events from files. Sending again stores nothing twice.",
        "events": "List the latest events, or follow new ones.",
    },
    "commands.importing": {"import": "Import the runs of coding agents and of other tools."},
    "commands.sessions": {
        "sessions": "List sessions with their latest scores, newest first.",
        "export": "Print a session's transcript, just as the evaluator gets it; or a slice, as JSON Lines.",
        "prune": "Delete old sessions, or one user's, with their events and scores.",
    },
    "commands.evaluations": {
        "evals": "List evaluations, newest first, or sum them up.",
        "jobs": "List the evaluations in flight, oldest first.",
        "re-evaluate": "Score a session again. Earlier results are kept.",
    },
    "commands.backfill": {"backfill": "Score the matching sessions, however many, behind live ones."},
    "commands.compare": {"compare": "Say whether scores got better or worse, with an interval."},
    "commands.causes": {
        "breakdown": "Group sessions by a dimension, with the mean of each measure.",
        "failures": "List the failure groups, most sessions first; or change the state of some.",
        "explain": "Say what goes with a worse measure, or where its change came from.",
    },
    "commands.measures": {
        "measures": "List the measures, or say how one is read. What is not given stays as it is.",
        "alerts": "List the alerts that are on now.",
    },
    "commands.labels": {
        "labels": "List, import, export and delete what people say of runs.",
        "agreement": "Say how well a score agrees with people, and what rate they would give.",
    },
    "commands.evaluators": {"evaluators": "List, add, try and change evaluators."},
    "commands.keys": {"keys": "List, create, disable and regenerate API keys."},
    "commands.orgs": {"orgs": "List, create and set up organisations.", "audit": "List who changed what."},
    "commands.members": {"users": "List, add, change, disable and remove members."},
    "commands.signing_in": {
        "login": "Sign in with a mailed code, so that commands need no key.",
        "logout": "End the sign-in that `login` has kept.",
        "whoami": "Say who commands act as, and in which organisation.",
        "sign-in": "Print a link that signs one browser in.",
    },
    "commands.doctor": {"doctor": "Name what is wrong, and its fix."},
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"runscore {__version__}")
        raise typer.Exit


def _root_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Score every finished AI-agent run with your own evaluator."""


def _load_command(module: str, name: str) -> Callable[..., None]:
    members = vars(importlib.import_module(f"runscore_cli.{module}"))
    command: Callable[..., None] = members[f"{name}_" if keyword.iskeyword(name) else name.replace("-", "_")]
    return command


def build_app(typed_name: str | None) -> typer.Typer:
    """Every command but the typed one is only a name and a summary."""
    app = typer.Typer(
        callback=_root_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        # A pretty traceback would print local variables, and with them keys and transcripts.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module, summaries in COMMANDS.items():
        for name, summary in summaries.items():
            command = _load_command(module, name) if name == typed_name else lambda: None
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, help=summary)
            else:
                app.command(name, help=f"{summary}\n\n{command.__doc__ or ''}")(command)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    typed_name = next((word for word in sys.argv[1:] if not word.startswith("-")), None)
    try:
        build_app(typed_name)(prog_name="runscore")
    except Exception as error:
        if (failure := as_command_error(error)) is None:
            raise
        print(f"runscore: {printable(str(failure))}", file=sys.stderr)
        sys.exit(failure.code)
