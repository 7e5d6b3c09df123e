"""The commands that send and read runs."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from runscore_cli import options as o

app = typer.Typer()


@app.command()
def send(
    paths: Annotated[
        list[Path],
        typer.Argument(
            parser=o.path,
            metavar="PATH...",
            help="Event files (plain or .gz), folders, or - for standard input.",
        ),
    ],
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow folders, sending each finished *.jsonl.")
    ] = False,
    delete: Annotated[
        bool, typer.Option("--delete", help="Delete each file once all of it is stored.")
    ] = False,
) -> None:
    """Send events from files. Sending again stores nothing twice."""
    from runscore_cli.files.sender import send_paths
    from runscore_cli.files.watcher import watch_folders

    (watch_folders if watch else send_paths)(paths, delete=delete)


@app.command()
@o.of_a_slice
def sessions(
    *,
    filters: o.Filters,
    sort: Annotated[
        str | None, typer.Option(metavar="MEASURE", help="Lowest first; with a leading -, highest.")
    ] = None,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List sessions with their latest scores, newest first."""
    from runscore_cli.client import reading

    reading.show_sessions({**filters, "sort": sort}, None if everything else limit, as_json=as_json)


@app.command()
def events(
    session: o.Sessions = None,
    agent: o.Agents = None,
    environment: o.Environments = None,
    event_type: Annotated[o.Many, typer.Option("--type", metavar="TYPE", help="Only these types.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Only errors.")] = False,
    search: Annotated[o.Many, typer.Option(metavar="TEXT", help="Only payloads that hold this text.")] = None,
    since: o.Since = None,
    until: o.Until = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print events as they arrive.")] = False,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List the latest events, or follow new ones."""
    from runscore_cli.client import reading

    names = {"session_id": session, "agent_id": agent, "environment": environment, "event_type": event_type}
    filters = {**names, "errored": errors, "search": search, **o.window(since, until)}
    if follow:
        reading.follow_events(filters, as_json=as_json)
    else:
        reading.show_events(filters, None if everything else limit, as_json=as_json)


@app.command()
@o.of_results
def evals(
    *,
    aggregate: Annotated[bool, typer.Option("--aggregate", help="Statistics over all that match.")] = False,
    measure: Annotated[
        o.Many, typer.Option(metavar="NAME", help="With --aggregate, also this: run/cost_usd, say.")
    ] = None,
    filters: o.Filters,
    latest: Annotated[bool, typer.Option("--latest", help="Only each session's newest evaluation.")] = False,
    by_start: Annotated[bool, typer.Option("--by-start", help="Times are when the session ran.")] = False,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List evaluations, newest first, or sum them up."""
    from runscore_cli.client import reading

    filters |= {"latest_per_session": latest, "time_field": "started_at" if by_start else None}
    if aggregate:
        reading.show_aggregate({**filters, "featured_keys": measure}, as_json=as_json)
    else:
        reading.show_evaluations(filters, None if everything else limit, as_json=as_json)


@app.command()
def jobs(
    session: o.Sessions = None,
    evaluator: o.Evaluators = None,
    status: Annotated[o.Many, typer.Option(metavar="NAME", help="pending or polling.")] = None,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    """List the evaluations in flight, oldest first."""
    from runscore_cli.client import reading

    reading.show_jobs(
        {"session_id": session, "evaluator": evaluator, "status": status},
        None if everything else limit,
        as_json=as_json,
    )


@app.command()
@o.of_a_slice
def export(
    one: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One session, in place of filters.")
    ] = None,
    *,
    filters: o.Filters,
    everything: Annotated[bool, typer.Option("--all", help="Every session.")] = False,
    tasks: Annotated[bool, typer.Option("--tasks", help="Only each task's id, question and tags.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
    folded: Annotated[bool, typer.Option("--folded", help="Leave out what model requests repeat.")] = False,
    _: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print a session's transcript, just as the evaluator gets it; or a slice, as JSON Lines."""
    from runscore_cli.client import exporting

    if (one is not None) == (everything or bool(filters)):
        raise typer.BadParameter("give either a session's id, or filters or --all")
    exporting.export(one, filters, output, folded=folded, tasks=tasks)


@app.command("re-evaluate")
def re_evaluate(
    session_id: o.SessionId,
    evaluator: o.Evaluators = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the result, and show it.")] = False,
    as_json: o.Json = False,
) -> None:
    """Score a session again. Earlier results are kept."""
    from runscore_cli.client import reading

    reading.re_evaluate(session_id, evaluator, wait=wait, as_json=as_json)


@app.command()
def prune(
    older_than: Annotated[
        datetime | None, typer.Option(parser=o.past, metavar="WHEN", help="As in 90d, or a time.")
    ] = None,
    user: Annotated[
        str | None, typer.Option("--user", metavar="ID", help="All the sessions of this user_id.")
    ] = None,
    reviewed: Annotated[
        bool, typer.Option("--reviewed", help="Also those that a reviewer has labelled.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    yes: o.Yes = False,
) -> None:
    """Delete old sessions, or one user's, with their events and scores."""
    from runscore_cli.client.prune import prune

    prune(older_than, user, reviewed=reviewed, dry_run=dry_run, confirmed=yes)


@app.command("try")
def try_(
    target: Annotated[str, typer.Argument(help="An evaluator's URL, or module:app.")],
    files: Annotated[list[Path], typer.Argument(help="Exported sessions, or folders of them.")],
    as_json: o.Json = False,
) -> None:
    """Replay exported sessions through an evaluator.

    No Runscore server is needed.
    """
    from runscore_cli.replaying import try_evaluator

    try_evaluator(target, files, as_json=as_json)


@app.command()
def doctor(as_json: o.Json = False) -> None:
    """Name what is wrong, and its fix."""
    from runscore_cli.commands.doctor import run_doctor

    run_doctor(as_json=as_json)
