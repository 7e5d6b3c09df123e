"""`runscore doctor`: names what is wrong, and its fix."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Iterator
from typing import Literal, NamedTuple

from runscore_cli import display
from runscore_cli.client.api import Api, connect
from runscore_cli.failure import CommandError
from runscore_contracts.backfills import BackfillList
from runscore_contracts.evaluations import Evaluation, EvaluationPage
from runscore_contracts.evaluators import Evaluator
from runscore_contracts.sessions import Session, SessionPage
from runscore_contracts.status import Backlog, EvaluatorStatus, Status
from runscore_domain.errors import SettingsError, UnavailableError
from runscore_domain.health import health_of_check
from runscore_runtime.evaluator_client.probe import probe_quickly
from runscore_runtime.messaging.broker import BROKER_FIX, Broker
from runscore_runtime.settings import Settings, load_settings
from runscore_store.database.connections import Database

_STUCK_AFTER_SECS = 30
_RECENT = 20


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "note", "FAIL"]
    detail: str
    fix: str = ""


_VERDICTS: dict[str, Literal["ok", "note", "FAIL"]] = {
    "good": "ok",
    "plain": "ok",
    "warn": "note",
    "bad": "FAIL",
}


def examine_evaluators(evaluators: list[Evaluator]) -> Iterator[Finding]:
    if not evaluators:
        fix = "Add one on the evaluators page or with `runscore evaluators add`, or set EVALUATOR_ENDPOINT."
        yield Finding("evaluator", "FAIL", "none is set, so nothing is scored", fix)
    for one in evaluators:
        check, health = "evaluator" if one.is_environments else f"evaluator {one.name}", one.health
        detail = f"{health.verdict.replace('_', ' ')}: {health.detail}"
        if health.fix:
            yield Finding(check, _VERDICTS[health.tone], detail, health.fix)
        elif one.config_error:
            fix = "Check the path in its URL, unless the evaluator has no such route."
            yield Finding(check, "note", f"{detail}; /config: {one.config_error}", fix)
        elif one.checked_at and not one.inactivity_timeout_secs:
            fix = "Give `inactivity_timeout_secs` in the evaluator's /config."
            yield Finding(check, "note", f"{detail}; but a run that never ends is never scored", fix)
        else:
            yield Finding(check, "ok", detail)


def _examine_check(checked: EvaluatorStatus) -> Finding:
    """With no server, its `/health` and `/config` are all there is to go by."""
    health = health_of_check(checked)
    return Finding("evaluator", _VERDICTS[health.tone], f"{checked.endpoint}: {health.detail}", health.fix)


def examine_backlog(backlog: Backlog) -> Iterator[Finding]:
    """What keeps jobs waiting is in their evaluator's verdict."""
    if (unscheduled := backlog.longest_unscheduled_secs or 0) > _STUCK_AFTER_SECS:
        fix = "Start `runscore serve scheduler`, with EVALUATOR_ENDPOINT if you use that."
        yield Finding("scheduler", "FAIL", f"a finished run has had no job for {unscheduled:,.0f} s", fix)
    retrying = f"; {backlog.retrying:,} being retried: {backlog.last_retry_error}" if backlog.retrying else ""
    counts = f"{backlog.pending:,} pending, {backlog.polling:,} polling{retrying}"
    yield Finding("jobs", "note" if retrying else "ok", counts)


def examine_results(newest_first: list[Evaluation]) -> Iterator[Finding]:
    failed = [row for row in newest_first if row.error]
    if failed:
        detail = f"{len(failed)} of the last {len(newest_first)} failed; the latest: {failed[0].error}"
        fix = (
            "Mend the cause. For what is not then recovered, run `runscore backfill --status error,timeout`."
        )
        yield Finding("results", "FAIL" if newest_first[0].error else "note", detail, fix)


def examine_traces(newest_first: list[Session]) -> Iterator[Finding]:
    for gap, count in Counter(gap for session in newest_first for gap in session.gaps).items():
        detail = f"in {count} of the last {len(newest_first)} sessions {gap.cause}"
        yield Finding("traces", "FAIL" if gap in newest_first[0].gaps else "note", detail, gap.cure)


def _examine_server(api: Api) -> Iterator[Finding]:
    ready = api.request("GET", "/ready")
    failing = ready.json() if ready.status_code == 503 and b'"check"' in ready.content else {}
    if failing.get("check") in ("database", "disk"):
        check = failing["check"]
        yield Finding(check, "FAIL", failing["error"].removeprefix(f"{check}: "), failing.get("fix", ""))
        return
    status = Status.model_validate(api.read("/status"))
    yield Finding("server", "ok", f"{api.url} runs {status.version}")
    yield Finding("database", "ok", "answers")
    if status.broker_error:
        yield Finding("broker", "FAIL", status.broker_error, BROKER_FIX)
    else:
        yield Finding("broker", "ok", "answers")
    for fault in status.faults:
        if fault.cause != status.broker_error:
            detail = f"{fault.work} has been failing for {fault.failing_for_secs:,.0f} s: {fault.cause}"
            yield Finding("background", "FAIL", detail, fault.fix)
    yield from examine_evaluators(status.evaluators)
    yield from examine_backlog(status.backlog)
    yield from examine_results(
        EvaluationPage.model_validate(api.read("/evaluations", limit=_RECENT)).evaluations
    )
    for backfill in BackfillList.model_validate(api.read("/backfills")).backfills:
        if backfill.reason:
            fix = f"Mend the cause, and if it stays paused run `runscore backfill --resume {backfill.id}`."
            yield Finding("backfill", "note", f"paused. {backfill.reason}", fix)
    yield from examine_traces(SessionPage.model_validate(api.read("/sessions", limit=_RECENT)).sessions)


async def _tried(check: str, attempt: Awaitable[None]) -> Finding:
    try:
        await attempt
    except UnavailableError as error:
        return Finding(check, "FAIL", str(error), error.fix)
    return Finding(check, "ok", "answers")


async def _examine_environment(settings: Settings) -> list[Finding]:
    """With no server to ask, tries what one started from this shell would use."""
    findings = []
    if settings.database_url:
        async with Database(settings.required("database_url")) as database:
            findings.append(await _tried("database", database.check()))
    if settings.nats_url:
        async with Broker(settings) as broker:
            findings.append(await _tried("broker", broker.check(wait_secs=3)))
    if settings.evaluator_endpoint:
        findings.append(_examine_check(await probe_quickly(settings)))
    return findings


def run_doctor(*, as_json: bool) -> None:
    logging.disable(logging.WARNING)
    failure = CommandError("something is wrong; each fix is above")
    try:
        findings = list(_examine_server(connect()))
    except CommandError as error:
        failure.code = error.code
        findings = [
            Finding(
                "server", "FAIL", str(error), "Check RUNSCORE_URL and RUNSCORE_KEY, or start `runscore up`."
            )
        ]
        try:
            findings += asyncio.run(_examine_environment(load_settings()))
        except SettingsError as bad_setting:
            findings.append(Finding("settings", "FAIL", str(bad_setting), "Correct the variable."))
    if as_json:
        display.print_json({"findings": [finding._asdict() for finding in findings]})
    else:
        display.print_table(("check", "", "finding", "fix"), findings)
    if any(finding.verdict == "FAIL" for finding in findings):
        raise failure
