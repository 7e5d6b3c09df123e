"""`runscore backfill`."""

import sys
import time
from typing import Any
from urllib.parse import quote

import typer

from runscore_cli.client.api import Api, connect
from runscore_cli.display import print_json, progress_bar, report
from runscore_cli.failure import CommandError, Exit
from runscore_contracts.backfills import Backfill, BackfillCount, Estimate
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.money import dollars


def start_backfill(
    filters: dict[str, Any], *, dry_run: bool, confirmed: bool, wait: bool, as_json: bool
) -> None:
    api = connect()
    counted = api.call("POST", "/backfills", json={**filters, "dry_run": True}).json()
    plan = _in_words(BackfillCount.model_validate(counted))
    if dry_run:
        return print_json(counted) if as_json else print(f"Would score {plan}.")
    if counted["total"] and not confirmed and sys.stdin.isatty():
        typer.confirm(f"Score {plan}?", abort=True, err=True)
    backfill = Backfill.model_validate(api.call("POST", "/backfills", json=filters).json())
    return _see_through(api, backfill, wait=wait, as_json=as_json)


def _in_words(count: BackfillCount) -> str:
    def part(name: str, estimate: Estimate) -> str:
        by = "" if list(count.evaluators) == [DEFAULT_EVALUATOR] else f" with {name}"
        paid = (
            f" (about {estimate.input_tokens:,} tokens in, {dollars(estimate.cost_usd)})"
            if estimate.input_tokens
            else ""
        )
        return f"{estimate.total:,} session(s){by}{paid}"

    return ", and ".join(part(*one) for one in count.evaluators.items()) or "0 session(s)"


def resume_backfill(backfill_id: str, *, wait: bool, as_json: bool) -> None:
    api = connect()
    answer = api.call("POST", f"/backfills/{quote(backfill_id, safe='')}/resume")
    _see_through(api, Backfill.model_validate(answer.json()), wait=wait, as_json=as_json)


def _see_through(api: Api, backfill: Backfill, *, wait: bool, as_json: bool) -> None:
    if wait:
        report(f"It goes on if you leave. To stop it: runscore backfill --cancel {backfill.id}")
        backfill = _follow(api, backfill)
    _show(backfill, as_json)
    if backfill.status == "paused":
        way_on = (
            f"runscore backfill --resume {backfill.id}"
            if backfill.failed
            else "resume or start that evaluator"
        )
        raise CommandError(f"it has paused. {backfill.reason}. To go on: {way_on}")
    if backfill.failed:
        raise CommandError(f"{backfill.failed:,} failed; see `runscore evals --status error,timeout`")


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
    skipped = f" {backfill.skipped:,} were deleted meanwhile." if backfill.skipped else ""
    return print(f"Backfill {backfill.id} is {backfill.status}: {progress} finished.{skipped}")
