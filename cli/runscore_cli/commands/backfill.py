"""`runscore backfill`."""

import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from runscore.api import Api, ApiUnavailableError
from runscore_cli import options as o
from runscore_cli.display import confirm_at_terminal, print_json, progress_bar, report
from runscore_cli.failure import CommandError
from runscore_cli.terminal_api import TerminalApi
from runscore_contracts.backfills import Backfill, BackfillCount
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.money import format_dollars

_SCORED_SINCE = Annotated[datetime | None, o.past_time("--scored-since", "On the latest result.")]


@o.with_options({**o.SESSION_FILTERS, "evaluated_from": _SCORED_SINCE})
def backfill(
    filters: o.Given,
    dry_run: o.CountOnly = False,
    yes: o.Yes = False,
    wait: Annotated[bool, typer.Option(help="Show its progress until it ends.")] = True,
    cancel: Annotated[str | None, o.valued("ID", "Stop this backfill, and start none.")] = None,
    resume: Annotated[str | None, o.valued("ID", "Go on with one that has paused.")] = None,
    as_json: o.Json = False,
) -> None:
    api = TerminalApi()
    if cancel is not None:
        return _print_backfill(api, api.cancel_backfill(cancel), as_json)
    if resume is None:
        count = api.estimate_backfill(**filters)
        if dry_run and as_json:
            return print_json(api.last_json())
        certainties = [f"{name}: {one.certainty}" for name, one in count.evaluators.items() if one.basis]
        if dry_run:
            return print(f"Would score {_describe_count(count)}.", *certainties, sep="\n")
        for certainty in certainties:
            report(certainty)
        if count.total and not yes:
            confirm_at_terminal(f"Score {_describe_count(count)}?")
    current = api.start_backfill(**filters) if resume is None else api.resume_backfill(resume)
    if wait:
        report(f"It goes on if you leave. To stop it: runscore backfill --cancel {current.id}")
        current = _wait_until_stopped(api, current)
    _print_backfill(api, current, as_json)
    if current.status == "paused":
        resume_it = f"runscore backfill --resume {current.id}"
        way_on = resume_it if current.failed else "resume or start that evaluator"
        raise CommandError(f"it has paused. {current.reason}. To go on: {way_on}")
    if current.status == "cancelled":
        raise CommandError(f"it was cancelled before its end. {current.reason or ''}".strip())
    if current.failed:
        raise CommandError(f"{current.failed:,} failed; see `runscore evals --status error,timeout`")
    return None


def _describe_count(count: BackfillCount) -> str:
    parts = []
    for name, estimate in count.evaluators.items():
        part = f"{estimate.total:,} session(s)"
        if list(count.evaluators) != [DEFAULT_EVALUATOR]:
            part += f" with {name}"
        if estimate.input_tokens:
            part += f" (about {estimate.input_tokens:,} tokens in, {format_dollars(estimate.cost_usd)})"
        parts.append(part)
    return ", and ".join(parts) or "0 session(s)"


def _wait_until_stopped(api: Api, current: Backfill) -> Backfill:
    with progress_bar("Scoring", current.total) as show_progress:
        while current.status == "running":
            time.sleep(0.5)
            with suppress(ApiUnavailableError):
                current = api.backfill(current.id)
            show_progress(current.finished)
    return current


def _print_backfill(api: TerminalApi, current: Backfill, as_json: bool) -> None:
    if as_json:
        return print_json(api.last_json())
    progress = f"{current.finished:,} of {current.total:,}"
    skipped = (
        f" {current.skipped:,} were skipped, having been deleted or left out meanwhile."
        if current.skipped
        else ""
    )
    return print(f"Backfill {current.id} is {current.status}: {progress} finished.{skipped}")
