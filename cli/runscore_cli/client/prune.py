"""`runscore prune`."""

import sys
import time
from datetime import datetime

import typer

from runscore_cli.client.api import connect
from runscore_cli.client.display import progress_bar


def prune(before: datetime, *, dry_run: bool, confirmed: bool) -> None:
    api, query = connect(), {"before": before.isoformat()}
    remaining = api.call("POST", "/prune", params={**query, "dry_run": True}).json()["remaining"]
    what = f"{remaining:,} session(s) whose last event is before {before:%Y-%m-%d %H:%M} UTC"
    if dry_run:
        return print(f"Would delete {what}.")
    if remaining and not confirmed and sys.stdin.isatty():
        typer.confirm(f"Delete {what}, with their scores?", abort=True)
    deleted = 0
    with progress_bar("Deleting", remaining) as show:
        while remaining:
            answer = api.call("POST", "/prune", params=query).json()
            deleted, remaining = deleted + answer["deleted"], answer["remaining"]
            show(deleted)
            # What is left is locked by another writer.
            time.sleep(0 if answer["deleted"] else 0.2)
    return print(f"Deleted {deleted:,} session(s).")
