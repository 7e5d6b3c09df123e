"""`runscore backfill`."""

import sys
import time
from typing import Any
from urllib.parse import quote

import typer

from runscore_cli.client.api import Api, connect
from runscore_cli.client.display import print_json, progress_bar, report
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.backfills import Backfill


def start_backfill(
    filters: dict[str, Any], *, dry_run: bool, confirmed: bool, wait: bool, as_json: bool
) -> None:
    api = connect()
    counted = api.call("POST", "/backfills", json={**filters, "dry_run": True}).json()
    if dry_run:
        return print_json(counted) if as_json else print(f"Would score {counted['total']:,} session(s).")
    if counted["total"] and not confirmed and sys.stdin.isatty():
        typer.confirm(f"Send {counted['total']:,} session(s) to the evaluator?", abort=True, err=True)
    backfill = Backfill.model_validate(api.call("POST", "/backfills", json=filters).json())
    if wait:
        report(f"It goes on if you leave. To stop it: runscore backfill --cancel {backfill.id}")
        backfill = _follow(api, backfill)
    _show(backfill, as_json)
    if backfill.failed:
        raise CommandError(f"{backfill.failed:,} failed; see `runscore evals --status error,timeout`")
    return None


def cancel_backfill(backfill_id: str, *, as_json: bool) -> None:
    answer = connect().call("POST", f"/backfills/{quote(backfill_id, safe='')}/cancel")
    _show(Backfill.model_validate(answer.json()), as_json)


def _follow(api: Api, backfill: Backfill) -> Backfill:
    with progress_bar("Scoring", backfill.total) as show:
        while backfill.status == "running":
            time.sleep(0.5)
            try:
                backfill = Backfill.model_validate(api.read(f"/backfills/{backfill.id}"))
            except CommandError as error:
                if error.code != Exit.NETWORK:
                    raise
            show(backfill.finished)
    return backfill


def _show(backfill: Backfill, as_json: bool) -> None:
    if as_json:
        return print_json(backfill.model_dump(mode="json"))
    progress = f"{backfill.finished:,} of {backfill.total:,}"
    return print(f"Backfill {backfill.id} is {backfill.status}: {progress} finished.")
