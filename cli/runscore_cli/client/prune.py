"""`runscore prune`."""

import sys
import time
from datetime import datetime

import typer

from runscore_cli.client.api import connect
from runscore_cli.display import progress_bar
from runscore_cli.failure import CommandError, Exit, printable


def prune(
    before: datetime | None, user_id: str | None, *, reviewed: bool, dry_run: bool, confirmed: bool
) -> None:
    if before is None and user_id is None:
        raise CommandError("give --older-than, --user or both", Exit.USAGE)
    query = ({"before": before.isoformat()} if before else {}) | (
        {} if user_id is None else {"user_id": user_id}
    )
    query |= {"reviewed": "true"} if reviewed else {}
    api = connect()
    remaining = api.call("POST", "/prune", params={**query, "dry_run": True}).json()["remaining"]
    what = f"{remaining:,} session(s)" + (f" of {printable(user_id)}" if user_id else "")
    what += f" whose last event is before {before:%Y-%m-%d %H:%M} UTC" if before else ""
    if dry_run:
        return print(f"Would delete {what}.")
    if remaining and not confirmed and sys.stdin.isatty():
        typer.confirm(f"Delete {what}, with their scores?", abort=True)
    deleted = 0
    with progress_bar("Deleting", remaining) as show:
        # With no session, a user may still have spans that are held.
        remaining = remaining or bool(user_id)
        while remaining:
            answer = api.call("POST", "/prune", params=query).json()
            deleted, remaining = deleted + answer["deleted"], answer["remaining"]
            show(deleted)
            # What is left is locked by another writer.
            time.sleep(0 if answer["deleted"] else 0.2)
    return print(f"Deleted {deleted:,} session(s).")
