"""The commands that score history and compare it."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from runscore_cli.commands import options as o
from runscore_domain.dimensions import COMPARED

app = typer.Typer()


@app.command()
@o.by_dimension
def backfill(
    *,
    session: o.Sessions = None,
    dimensions: o.Dimensions,
    state: o.States = None,
    status: o.Statuses = None,
    score: o.Scores = None,
    category: o.Categories = None,
    since: o.Since = None,
    until: o.Until = None,
    scored_since: Annotated[
        datetime | None, typer.Option(parser=o.past, metavar="WHEN", help="On the latest result.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    yes: o.Yes = False,
    wait: Annotated[bool, typer.Option(help="Show its progress until it ends.")] = True,
    cancel: Annotated[
        str | None, typer.Option(metavar="ID", help="Stop this backfill, and start none.")
    ] = None,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Go on with one that has paused.")] = None,
    as_json: o.Json = False,
) -> None:
    """Score the matching sessions, however many, behind live ones."""
    from runscore_cli.client.backfill import cancel_backfill, resume_backfill, start_backfill

    if cancel is not None:
        return cancel_backfill(cancel, as_json=as_json)
    if resume is not None:
        return resume_backfill(resume, wait=wait, as_json=as_json)
    filters = {
        "session_id": session,
        **dimensions,
        "evaluation_state": state,
        **o.of_results(status, score, category),
        "evaluated_from": scored_since and scored_since.isoformat(),
        **o.window(since, until),
    }
    given = {name: value for name, value in filters.items() if value is not None}
    return start_backfill(given, dry_run=dry_run, confirmed=yes, wait=wait, as_json=as_json)


@app.command()
@o.by_dimension
def compare(
    *,
    baseline: Annotated[str, typer.Option(metavar="NAME", help="With --by time: FROM..TO, as in 14d..7d.")],
    candidate: Annotated[str, typer.Option(metavar="NAME", help="With --by time: FROM..TO, as in 7d..")],
    by: Annotated[str, typer.Option(metavar="WHAT", help=f"{', '.join(COMPARED)} or time.")] = "release",
    lower_is_better: Annotated[o.Many, typer.Option(metavar="KEY", help="Scores such as a cost.")] = None,
    dimensions: o.Dimensions,
    since: o.Since = None,
    until: o.Until = None,
    gate: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression", help="Exit 1 if it is clearly worse, and 6 if that cannot be told."
        ),
    ] = False,
    wait: Annotated[
        int, typer.Option(metavar="SECS", min=0, help="First wait this long at most for scores.")
    ] = 0,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a summary for a pull request.")] = False,
    as_json: o.Json = False,
) -> None:
    """Say whether scores got better or worse, with an interval.

    Times are when the sessions ran.
    """
    from runscore_cli.client.compare import show_comparison

    def side(value: str) -> str:
        if by != "time":
            return value
        return "..".join((o.past(end) if end else datetime.now(UTC)).isoformat() for end in value.split(".."))

    query = {
        **dimensions,
        **o.window(since, until),
        "by": by,
        "baseline": side(baseline),
        "candidate": side(candidate),
        "lower_is_better": lower_is_better,
        "time_field": "started_at",
    }
    show_comparison(query, gate=gate, wait_secs=wait, as_json=as_json, as_markdown=markdown)


@app.command()
def alerts(as_json: o.Json = False) -> None:
    """List the alerts that are on now."""
    from runscore_cli.client import reading

    reading.show_alerts(as_json=as_json)


@app.command()
def measures(
    name: Annotated[
        str | None, typer.Argument(help="The measure to define. Without it, all are listed.")
    ] = None,
    lower_is_better: Annotated[bool | None, typer.Option("--lower-is-better/--higher-is-better")] = None,
    low: Annotated[float | None, typer.Option(help="The bottom of its scale.")] = None,
    high: Annotated[float | None, typer.Option(help="The top.")] = None,
    green: Annotated[float | None, typer.Option(help="Green at this or better.")] = None,
    amber: Annotated[float | None, typer.Option(help="Amber at this or better.")] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Take away what people have set.")] = False,
    as_json: o.Json = False,
) -> None:
    """List the measures, or say how one is read. A definition replaces the one before."""
    from runscore_cli.client.measures import define_measure, show_measures

    fields = {"lower_is_better": lower_is_better, "low": low, "high": high, "green": green, "amber": amber}
    given = {field: value for field, value in fields.items() if value is not None}
    if (given or clear) and (name is None or (given and clear)):
        raise typer.BadParameter("give a measure's name, and either its definition or --clear")
    if name is not None and (given or clear):
        define_measure(name, given)
    show_measures(name, as_json=as_json)
