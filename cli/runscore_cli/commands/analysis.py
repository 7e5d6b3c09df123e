"""The commands that score history and compare it."""

from datetime import datetime
from typing import Annotated

import typer

from runscore_cli import options as o

app = typer.Typer()


@app.command()
@o.of_a_slice
def backfill(
    *,
    filters: o.Filters,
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
    given = filters | ({"evaluated_from": scored_since.isoformat()} if scored_since else {})
    return start_backfill(given, dry_run=dry_run, confirmed=yes, wait=wait, as_json=as_json)


@app.command()
@o.of_runs
def compare(
    *,
    baseline: Annotated[str, typer.Option(metavar="NAME", help="With --by time: FROM..TO, as in 14d..7d.")],
    candidate: Annotated[str, typer.Option(metavar="NAME", help="With --by time: FROM..TO, as in 7d..")],
    by: o.By = "release",
    lower_is_better: Annotated[o.Many, typer.Option(metavar="KEY", help="Scores such as a cost.")] = None,
    filters: o.Filters,
    gate: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression", help="Exit 1 if it is clearly worse, and 6 if that cannot be told."
        ),
    ] = False,
    all_tasks: Annotated[
        bool, typer.Option("--all-tasks", help="The gate needs each of the baseline's tasks.")
    ] = False,
    measure: Annotated[
        o.Many, typer.Option(metavar="NAME", help="Also compare this, such as run/cost_usd.")
    ] = None,
    only: Annotated[o.Many, typer.Option(metavar="KEY", help="Compare these scores, and no other.")] = None,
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

    query = {
        **filters,
        "by": by,
        "baseline": o.side(by, baseline),
        "candidate": o.side(by, candidate),
        "lower_is_better": lower_is_better,
        "time_field": "started_at",
        "all_tasks": all_tasks or None,
        "measures": measure,
        "featured_keys": only,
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
    """List the measures, or say how one is read. What is not given stays as it is."""
    from runscore_cli.client.measures import define_measure, show_measures

    fields = {"lower_is_better": lower_is_better, "low": low, "high": high, "green": green, "amber": amber}
    given = {field: value for field, value in fields.items() if value is not None}
    if (given or clear) and (name is None or (given and clear)):
        raise typer.BadParameter("give a measure's name, and either its definition or --clear")
    if name is not None and (given or clear):
        define_measure(name, given)
    show_measures(name, as_json=as_json)
