"""`runscore send` and `runscore events`."""

import json
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from runscore.api import ApiUnavailableError, Listing
from runscore_cli import display
from runscore_cli import options as o
from runscore_cli.files.sender import send_paths
from runscore_cli.files.watcher import watch_folders
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.events import EventSummary

_FOLLOW_PAUSE_SECS = 0.5
_PATHS_HELP = "Event files (plain or .gz), folders, or - for standard input."
_FILTERS = {
    "session_id": o.Sessions,
    "agent_id": o.repeatable("--agent", metavar="ID", help="Only the events of these agents."),
    "environment": o.repeatable("--env", "--environment", help="Only the events of these environments."),
    "event_type": o.repeatable("--type", metavar="TYPE", help="Only these types."),
    "errored": Annotated[bool | None, o.flag("--errors", "Only errors.")],
    "search": o.repeatable("--search", metavar="TEXT", help="Only payloads that hold this text."),
    **o.TIME_FILTERS,
}


def send(
    paths: Annotated[list[Path], typer.Argument(parser=o.parse_path, metavar="PATH...", help=_PATHS_HELP)],
    watch: Annotated[bool, o.flag("--watch", "Follow folders, sending each finished *.jsonl.")] = False,
    delete: Annotated[bool, o.flag("--delete", "Delete each file once all of it is stored.")] = False,
) -> None:
    (watch_folders if watch else send_paths)(paths, delete=delete)


@o.with_options(_FILTERS)
def events(
    filters: o.Given,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Print events as they arrive.")] = False,
    limit: o.Limit = 50,
    everything: o.All = False,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    if follow:
        return _follow(api, filters, as_json)
    # The events are printed oldest first, like a log. Few enough to hold are read newest first and turned round.
    is_short = limit <= display.ROWS_AT_ONCE and not everything
    query = filters | ({} if everything else {"limit": limit}) | ({} if is_short else {"order": "asc"})
    if not (is_short or everything):
        too_old = next(islice(api.event_summaries(**filters, limit=limit + 1), limit, None), None)
        query["cursor"] = too_old and too_old.id
    listing: Listing[Any, Any] = api.events(**query) if as_json else api.event_summaries(**query)
    rows = listing.json_rows() if as_json else map(_event_cells, listing)
    in_order: Any = reversed(list(rows)) if is_short else rows
    if as_json:
        return display.print_json_list("events", in_order)
    headings = "time (UTC)", "session", "agent", "type", "summary"
    return display.print_table(headings, in_order, "No event matches.")


def _event_cells(event: EventSummary) -> list[Text]:
    kind = display.styled(event.event_type + " !" * event.is_error, "red" if event.is_error else "cyan")
    origin = map(display.styled, (display.format_utc(event.ts), event.session_id, event.agent_id))
    return [*origin, kind, display.styled(event.summary)]


def _follow(api: TerminalApi, filters: o.Given, as_json: bool) -> None:
    """Keeps its place through an outage, so that no event is missed."""
    cursor, screen = api.event_feed(**filters).next_cursor, display.console()
    display.report("Following new events. Stop with Ctrl-C.")
    while True:
        with suppress(ApiUnavailableError):
            feed = api.event_feed(**filters, cursor=cursor, limit=display.ROWS_AT_ONCE)
            cursor = feed.next_cursor
            if as_json:
                for row in api.last_json()["events"]:
                    print(json.dumps(row), flush=True)
            else:
                for event in feed.events:
                    screen.print(*_event_cells(event), sep="  ", soft_wrap=True)
            if feed.events:
                continue
        time.sleep(_FOLLOW_PAUSE_SECS)
