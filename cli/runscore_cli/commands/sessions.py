"""`runscore sessions`, `export` and `prune`."""

import json
import textwrap
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from runscore.api import Api, ApiAccessError, ApiError, ApiUnavailableError
from runscore_cli import display
from runscore_cli import options as o
from runscore_cli.failure import CommandError, Exit
from runscore_cli.score_display import draw_standings
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.figures import format_measure
from runscore_contracts.reading import MeasureRules
from runscore_contracts.sessions import Session

_GOAL_CHARACTERS = 50
_NO_SESSIONS = "No sessions yet. If you have sent spans, `runscore doctor` says what became of them."
_HEADINGS = "started (UTC)", "session", "agent", "environment", "events", "cost", "state", "scores", "asked"


@o.with_options(o.SESSION_FILTERS)
def sessions(
    filters: o.Given,
    sort: Annotated[str | None, o.valued("MEASURE", "Lowest first; with a leading -, highest.")] = None,
    limit: o.Limit = 20,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    listing = api.sessions(**filters, sort=sort, limit=None if everything else limit)
    if as_json:
        return display.print_json_list("sessions", listing.json_rows())
    if_none = "No session matches." if filters else _NO_SESSIONS
    return display.print_table(_HEADINGS, _session_rows(listing, api.load_reading()), if_none)


def _session_rows(listing: Iterable[Session], reading: MeasureRules) -> Iterator[tuple[object, ...]]:
    for part in display.in_parts(listing):
        results = (one.latest for session in part for one in session.evaluators.values())
        reading = reading.with_results_in_view(results)
        for session in part:
            cost = None if session.cost_usd is None else format_measure("run/cost_usd", session.cost_usd)
            yield (
                display.format_utc(session.started_at),
                session.session_id,
                session.agent_id,
                session.environment,
                session.event_count,
                cost and cost + "+" * (session.unpriced_calls > 0),
                session.evaluation_state,
                draw_standings(session, reading),
                session.goal and textwrap.shorten(session.goal, _GOAL_CHARACTERS, placeholder="..."),
            )


@o.with_options(o.SESSION_FILTERS)
def export(
    one: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One session, in place of filters.")
    ] = None,
    *,
    filters: o.Given,
    everything: Annotated[bool, o.flag("--all", "Every session.")] = False,
    tasks: Annotated[bool, o.flag("--tasks", "Only each task's id, question and tags.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file.")] = None,
    folded: Annotated[bool, o.flag("--folded", "Leave out what model requests repeat.")] = False,
    _: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    if (one is not None) == (everything or bool(filters)):
        raise typer.BadParameter("give either a session's id, or filters or --all")
    api = Api()
    if one is not None and not tasks:
        return display.write_output([api.export_session(one, folded=folded)], output)
    matching = iter(api.sessions(**filters) if one is None else [api.session(one)])
    # The file is opened only once a session is found, so that a bad filter leaves an earlier file as it was.
    if (first := next(matching, None)) is None:
        raise CommandError("no session matches", Exit.NOT_FOUND)
    return display.write_output(_export_lines(api, chain([first], matching), folded, tasks), output)


def _export_lines(api: Api, matching: Iterable[Session], folded: bool, tasks: bool) -> Iterator[bytes]:
    """Yields every line that can be had, and then fails if a session had to be left out."""
    left_out = 0
    for session in _one_session_a_task(matching) if tasks else matching:
        try:
            line = (
                _task_line(api, session) if tasks else api.export_session(session.session_id, folded=folded)
            )
        except (ApiUnavailableError, ApiAccessError):
            raise
        except ApiError as error:
            display.report(f"{session.session_id}: {error}")
            left_out += 1
        else:
            # In JSON a raw line break can only be spacing.
            yield line.translate(None, b"\r\n") + b"\n"
    if left_out:
        raise CommandError(f"{left_out:,} sessions were left out, and the rest were written")


def _one_session_a_task(matching: Iterable[Session]) -> Iterator[Session]:
    """A run that had no task becomes one, under its session's id."""
    seen = set()
    for session in matching:
        session.task_id = session.task_id or session.session_id
        if (task := (session.agent_id, session.task_id)) not in seen:
            seen.add(task)
            yield session


def _task_line(api: Api, session: Session) -> bytes:
    question = api.transcript(session.session_id, folded=True).conversation.question
    task = {"task_id": session.task_id, "question": question, "tags": session.tags}
    return json.dumps({**task, "agent_id": session.agent_id, "session_id": session.session_id}).encode()


_PRUNED = {
    "before": Annotated[datetime | None, o.past_time("--older-than", "As in 90d, or a time.")],
    "user_id": o.single("--user", metavar="ID", help="All the sessions of this user_id."),
    "reviewed": Annotated[bool | None, o.flag("--reviewed", "Also those that a reviewer has labelled.")],
}


@o.with_options(_PRUNED)
def prune(query: o.Given, dry_run: o.CountOnly = False, yes: o.Yes = False) -> None:
    before, user_id = query.get("before"), query.get("user_id")
    if before is None and user_id is None:
        raise CommandError("give --older-than, --user or both", Exit.USAGE)
    api = Api()
    remaining = api.prune(**query, dry_run=True).remaining
    what = f"{remaining:,} session(s)" + (f" of {user_id}" if user_id else "")
    what += f" whose last event is before {before:%Y-%m-%d %H:%M} UTC" if before else ""
    if dry_run:
        return display.print_line(f"Would delete {what}.")
    if remaining and not yes:
        display.confirm_at_terminal(f"Delete {what}, with their scores?")
    deleted = 0
    with display.progress_bar("Deleting", remaining) as show_progress:
        # With no session, a user may still have spans that are held.
        remaining = remaining or bool(user_id)
        while remaining:
            pruned = api.prune(**query)
            deleted, remaining = deleted + pruned.deleted, pruned.remaining
            show_progress(deleted)
            # If none was deleted, those that are left are locked by another writer.
            time.sleep(0 if pruned.deleted else 0.2)
    return print(f"Deleted {deleted:,} session(s).")
