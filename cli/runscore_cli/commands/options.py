"""The options that several client commands share."""

from datetime import UTC, datetime
from typing import Annotated

import typer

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
Agents = Annotated[Many, typer.Option("--agent", metavar="ID", help="Only these agents.")]
Environments = Annotated[
    Many, typer.Option("--env", "--environment", metavar="NAME", help="Only these environments.")
]
Releases = Annotated[Many, typer.Option("--release", metavar="NAME", help="Only these releases.")]
Statuses = Annotated[Many, typer.Option("--status", metavar="STATUS", help="done, error or timeout.")]
Scores = Annotated[
    Many, typer.Option("--score", metavar="KEY:MIN..MAX", help="Either bound may be left out.")
]
SessionId = Annotated[str, typer.Argument(metavar="ID", help="The session's id.")]
States = Annotated[
    Many, typer.Option(metavar="NAME", help="no_evaluator, open, queued, evaluating, evaluated or stale.")
]
Versions = Annotated[Many, typer.Option(metavar="NAME", help="Only these versions of the evaluator.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]


def names(sessions: Many, agents: Many, environments: Many, releases: Many) -> dict[str, Many]:
    return {"session_id": sessions, "agent_id": agents, "environment": environments, "release": releases}
