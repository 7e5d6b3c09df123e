"""The options that several client commands share."""

import functools
import inspect
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from runscore_contracts.dimensions import COMPARED, DIMENSIONS, Dimension
from runscore_contracts.states import EvaluationState
from runscore_contracts.times import parse_duration, parse_time


def _moment(text: str, direction: int) -> datetime:
    try:
        if text[-1:].isalpha() and text[:-1].strip().isdigit():
            return datetime.now(UTC) + direction * parse_duration(text)
        return parse_time(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def past(text: str) -> datetime:
    return _moment(text, -1)


def future(text: str) -> datetime:
    return _moment(text, 1)


def path(text: str) -> Path:
    """An unset variable in a script must not come to mean the current folder."""
    if not text:
        raise typer.BadParameter("is empty")
    return Path(text)


def window(since: datetime | None, until: datetime | None) -> dict[str, str | None]:
    return {"ts_from": since.isoformat() if since else None, "ts_to": until.isoformat() if until else None}


_WHEN = "As in 15m, 24h, 7d, or a time (UTC if no zone)."

Many = list[str] | None

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="The most rows to show.")]
All = Annotated[bool, typer.Option("--all", help="Show every row.")]
Since = Annotated[
    datetime | None,
    typer.Option(parser=past, metavar="WHEN", help=_WHEN),
]
Until = Annotated[datetime | None, typer.Option(parser=past, metavar="WHEN", help="Like --since.")]
Sessions = Annotated[Many, typer.Option("--session", metavar="ID", help="Only these sessions.")]
Agents = Annotated[Many, typer.Option("--agent", metavar="ID", help="Only the events of these agents.")]
Environments = Annotated[
    Many,
    typer.Option("--env", "--environment", metavar="NAME", help="Only the events of these environments."),
]
Statuses = Annotated[Many, typer.Option("--status", metavar="STATUS", help="done, error or timeout.")]
Scores = Annotated[
    Many, typer.Option("--score", metavar="KEY:MIN..MAX", help="Either bound may be left out.")
]
Categories = Annotated[Many, typer.Option("--category", metavar="KEY:VALUE", help="Of a text score.")]
Evaluators = Annotated[Many, typer.Option("--evaluator", metavar="NAME", help="Only these evaluators.")]
SessionId = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]


def _option_for(dimension: Dimension) -> Any:
    return Annotated[
        Many,
        typer.Option(
            *dimension.options,
            metavar="KEY:VALUE" if dimension.is_keyed else "NAME",
            help=f"Only these {dimension.word}s.",
        ),
    ]


By = Annotated[str, typer.Option(metavar="WHAT", help=f"{', '.join(COMPARED)}, tag:KEY, score:KEY or time.")]


def side(by: str, value: str | None) -> str | None:
    """Of a comparison. A window's ends may be durations, and the last may be left out."""
    if by != "time" or value is None:
        return value
    return "..".join((past(end) if end else datetime.now(UTC)).isoformat() for end in value.split(".."))


Filters = dict[str, Any]

# By the API's names.
_OF_RUNS = {
    **{name: _option_for(dimension) for name, dimension in DIMENSIONS.items()},
    "with_tool": Annotated[
        Many, typer.Option("--with-tool", metavar="NAME", help="Only runs that call all of these.")
    ],
    "without_tool": Annotated[
        Many, typer.Option("--without-tool", metavar="NAME", help="Only runs that call none of these.")
    ],
    "ts_from": Annotated[datetime | None, typer.Option("--since", parser=past, metavar="WHEN", help=_WHEN)],
    "ts_to": Annotated[
        datetime | None, typer.Option("--until", parser=past, metavar="WHEN", help="Like --since.")
    ],
}
_OF_RESULTS = {
    "session_id": Sessions,
    **_OF_RUNS,
    "status": Statuses,
    "score_filters": Scores,
    "category": Categories,
}
_OF_SESSIONS = {
    **_OF_RESULTS,
    "evaluation_state": Annotated[
        Many, typer.Option("--state", metavar="NAME", help=f"{', '.join(EvaluationState)}.")
    ],
    "search": Annotated[Many, typer.Option("--search", metavar="TEXT", help="An id, or words in the run.")],
}

Command = Callable[..., None]


def _taking(options: dict[str, Any], command: Command) -> Command:
    """Gives a command these options in place of its parameter `filters`, which gets the values that are given."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        values = {name: value for name in options if (value := given.pop(name)) is not None}
        times = {name: value.isoformat() for name, value in values.items() if isinstance(value, datetime)}
        command(filters=values | times, **given)

    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name == "filters":
            parameters += [
                parameter.replace(name=name, annotation=one, default=None) for name, one in options.items()
            ]
        else:
            parameters.append(parameter)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


of_runs, of_results, of_a_slice = (
    functools.partial(_taking, one) for one in (_OF_RUNS, _OF_RESULTS, _OF_SESSIONS)
)
