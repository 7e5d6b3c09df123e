"""The options that several commands share."""

import functools
import inspect
import shlex
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from runscore_contracts.dimensions import COMPARED, DIMENSIONS
from runscore_contracts.states import EvaluationState
from runscore_contracts.times import parse_duration, parse_time


def _parse_moment(text: str, direction: int) -> datetime:
    """A duration counts from now: back if `direction` is -1, and forward if it is 1."""
    try:
        if text[-1:].isalpha() and text[:-1].strip().isdigit():
            return datetime.now(UTC) + direction * parse_duration(text)
        return parse_time(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_past(text: str) -> datetime:
    return _parse_moment(text, -1)


def parse_future(text: str) -> datetime:
    return _parse_moment(text, 1)


def parse_path(text: str) -> Path:
    """An unset variable in a script must not come to mean the current folder."""
    if not text:
        raise typer.BadParameter("is empty")
    return Path(text)


def parse_side(by: str, side: str | None) -> str | None:
    """Returns a comparison's side as the API takes it. A window's ends may be durations, and an empty one is now."""
    if by != "time" or side is None:
        return side
    return "..".join((parse_past(end) if end else datetime.now(UTC)).isoformat() for end in side.split(".."))


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def valued(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def past_time(name: str, help: str) -> Any:
    return typer.Option(name, parser=parse_past, metavar="WHEN", help=help)


Many = list[str] | None

Json = Annotated[bool, flag("--json", "Print JSON, for scripts.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="The most rows to show.")]
All = Annotated[bool, flag("--all", "Show every row.")]
CountOnly = Annotated[bool, flag("--dry-run", "Only count them.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]
By = Annotated[str, typer.Option(metavar="WHAT", help=f"{', '.join(COMPARED)}, tag:KEY, score:KEY or time.")]
Sessions = Annotated[Many, typer.Option("--session", metavar="ID", help="Only these sessions.")]
Evaluators = Annotated[Many, typer.Option("--evaluator", metavar="NAME", help="Only these evaluators.")]


def single(*names: str, metavar: str, help: str) -> Any:
    """Returns the type of an option that takes one text."""
    return Annotated[str | None, typer.Option(*names, metavar=metavar, help=help)]


def repeatable(*names: str, metavar: str = "NAME", help: str) -> Any:
    """Returns the type of an option that may be given several times."""
    return Annotated[Many, typer.Option(*names, metavar=metavar, help=help)]


# Each of these tables has an option for each of some parameters of the API.
TIME_FILTERS = {
    "ts_from": Annotated[
        datetime | None, past_time("--since", "As in 15m, 24h, 7d, or a time (UTC if no zone).")
    ],
    "ts_to": Annotated[datetime | None, past_time("--until", "Like --since.")],
}
RUN_FILTERS = {
    **{
        name: repeatable(
            *one.options, metavar="KEY:VALUE" if one.is_keyed else "NAME", help=f"Only these {one.word}s."
        )
        for name, one in DIMENSIONS.items()
    },
    "with_tool": repeatable("--with-tool", help="Only runs that call all of these."),
    "without_tool": repeatable("--without-tool", help="Only runs that call none of these."),
    **TIME_FILTERS,
}
RESULT_FILTERS = {
    "session_id": Sessions,
    **RUN_FILTERS,
    "status": repeatable("--status", metavar="STATUS", help="done, error or timeout."),
    "score_filters": repeatable("--score", metavar="KEY:MIN..MAX", help="Either bound may be left out."),
    "category": repeatable("--category", metavar="KEY:VALUE", help="The value of a text score."),
}
SESSION_FILTERS = {
    **RESULT_FILTERS,
    "evaluation_state": repeatable("--state", help=f"{', '.join(EvaluationState)}."),
    "search": repeatable("--search", metavar="TEXT", help="An id, or words in the run."),
    "evaluated": Annotated[str | None, typer.Option(metavar="WHICH", help="latest, newest, any or not_yet.")],
    "history": Annotated[
        bool | None,
        typer.Option("--history/--no-history", help="Only the runs that are history, or the others."),
    ],
    "also_scored_by": repeatable(
        "--also-scored-by", metavar="VERSION", help="Only runs that it has scored too."
    ),
    "with_model": repeatable("--with-model", help="Only runs that use all of these."),
    "with_failure": repeatable("--with-failure", metavar="ID", help="Only runs that have all of these."),
    "with_measure": repeatable("--with-measure", help="Only runs that have all of these."),
    "with_value": repeatable(
        "--with-value", metavar="BY:VALUE", help="Only runs in these groups of a breakdown."
    ),
}

Given = dict[str, Any]
"""The values of the options that were typed, by their names in the table that `with_options` was given."""

Command = Callable[..., None]


def with_options(table: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Gives a command the table's options in place of its parameter of the type `Given`, which gets their values."""

    def decorate(command: Command) -> Command:
        own = list(inspect.signature(command).parameters.values())
        at = [parameter.annotation for parameter in own].index(Given)
        added = [own[at].replace(name=name, annotation=kind, default=None) for name, kind in table.items()]
        parameters = [*own[:at], *added, *own[at + 1 :]]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {name: value for name in table if (value := values.pop(name)) is not None}
            command(**values, **{own[at].name: given})

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def format_as_options(filters: Mapping[str, bool | str | list[str]]) -> str:
    """Returns the options of `runscore sessions` that stand for these filters of the API, quoted for a shell."""
    words = []
    for name, values in filters.items():
        option = _OPTION_NAMES.get(name, "--" + name.replace("_", "-"))
        if isinstance(values, bool):
            words.append(option if values else f"--no-{name}")
        else:
            words += [f"{option}={value}" for value in ([values] if isinstance(values, str) else values)]
    return shlex.join(words)


_OPTION_NAMES = {
    **{name: dimension.options[-1] for name, dimension in DIMENSIONS.items()},
    "score_filters": "--score",
    "session_id": "--session",
    "evaluation_state": "--state",
    "ts_from": "--since",
    "ts_to": "--until",
}
