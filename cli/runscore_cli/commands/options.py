"""The options that several client commands share."""

import functools
import inspect
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from runscore_contracts.states import EvaluationState
from runscore_contracts.times import parse_duration, parse_time
from runscore_domain.dimensions import DIMENSIONS, Dimension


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


Many = list[str] | None

Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, metavar="N", help="The most rows to show.")]
All = Annotated[bool, typer.Option("--all", help="Show every row.")]
Since = Annotated[
    datetime | None,
    typer.Option(parser=past, metavar="WHEN", help="As in 15m, 24h, 7d, or a time (UTC if no zone)."),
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
States = Annotated[Many, typer.Option(metavar="NAME", help=f"{', '.join(EvaluationState)}.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]


def _option_for(dimension: Dimension) -> Any:
    return Annotated[
        Many, typer.Option(*dimension.options, metavar="NAME", help=f"Only these {dimension.word}s.")
    ]


def of_results(status: Many, score: Many, category: Many) -> dict[str, Many]:
    """These options, under the API's names."""
    return {"status": status, "score_filters": score, "category": category}


Dimensions = dict[str, Many]


def by_dimension(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each dimension in place of its parameter `dimensions`, which gets their values."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(dimensions={name: given.pop(name) for name in DIMENSIONS}, **given)

    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name == "dimensions":
            parameters += [
                parameter.replace(name=name, annotation=_option_for(dimension), default=None)
                for name, dimension in DIMENSIONS.items()
            ]
        else:
            parameters.append(parameter)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
