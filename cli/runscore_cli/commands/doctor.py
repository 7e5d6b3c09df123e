"""`runscore doctor`: names what is wrong, and its fix."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from runscore.api import Api, ApiError
from runscore_cli import options as o
from runscore_cli.display import format_utc, print_json, print_table
from runscore_cli.failure import CommandError, Exit, as_command_error, is_server_installed
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import Evaluator, EvaluatorKind
from runscore_contracts.figures import count_with_noun
from runscore_contracts.sessions import Session
from runscore_contracts.status import BROKER_FIX, HELD_RUNS_FIX, Backlog, HeldRuns, UnreadSender

CheckMark = Literal["ok", "note", "FAIL"]

MARKS_BY_TONE: dict[str, CheckMark] = {"good": "ok", "plain": "ok", "warn": "note", "bad": "FAIL"}

_STUCK_AFTER_SECS = 30
_RECENT = 20


class CheckResult(NamedTuple):
    check: str
    verdict: CheckMark
    detail: str
    fix: str = ""


def examine_evaluators(evaluators: list[Evaluator]) -> Iterator[CheckResult]:
    if not evaluators:
        fix = "Add one on the evaluators page or with `runscore evaluators add`, or set EVALUATOR_ENDPOINT."
        yield CheckResult("evaluator", "FAIL", "none is set, so nothing is scored", fix)
    elif all(one.kind is EvaluatorKind.EXTERNAL for one in evaluators):
        fix = "Add one that Runscore calls, unless all results are meant to be posted."
        yield CheckResult("evaluator", "note", "all are external, so nothing scores a new run by itself", fix)
    for one in evaluators:
        check, health = "evaluator" if one.is_configured_by_env else f"evaluator {one.name}", one.health
        detail = f"{health.verdict.replace('_', ' ')}: {health.detail}"
        if health.fix:
            yield CheckResult(check, MARKS_BY_TONE[health.tone], detail, health.fix)
        elif one.config_error:
            fix = "Check the path in its URL, unless the evaluator has no such route."
            yield CheckResult(check, "note", f"{detail}; /config: {one.config_error}", fix)
        elif one.checked_at and not one.inactivity_timeout_secs:
            fix = "Give `inactivity_timeout_secs` in the evaluator's /config."
            yield CheckResult(check, "note", f"{detail}; but a run that never ends is never scored", fix)
        else:
            yield CheckResult(check, "ok", detail)


def examine_backlog(backlog: Backlog) -> Iterator[CheckResult]:
    """Only counts the jobs, because their evaluator's verdict says what keeps them waiting."""
    if (unscheduled := backlog.longest_unscheduled_secs or 0) > _STUCK_AFTER_SECS:
        fix = "Start `runscore serve scheduler`, with EVALUATOR_ENDPOINT if you use that."
        yield CheckResult("scheduler", "FAIL", f"a finished run has had no job for {unscheduled:,.0f} s", fix)
    retrying = f"; {backlog.retrying:,} being retried: {backlog.last_retry_error}" if backlog.retrying else ""
    counts = f"{backlog.pending:,} pending, {backlog.polling:,} polling{retrying}"
    yield CheckResult("jobs", "note" if retrying else "ok", counts)


def examine_results(newest_first: list[Evaluation]) -> Iterator[CheckResult]:
    failed = [row for row in newest_first if row.error]
    if failed:
        detail = f"{len(failed)} of the last {len(newest_first)} failed; the latest: {failed[0].error}"
        fix = (
            "Mend the cause. For what is not then recovered, run `runscore backfill --status error,timeout`."
        )
        yield CheckResult("results", "FAIL" if newest_first[0].error else "note", detail, fix)


def examine_traces(newest_first: list[Session]) -> Iterator[CheckResult]:
    for gap, count in Counter(gap for session in newest_first for gap in session.gaps).items():
        detail = f"in {count} of the last {len(newest_first)} sessions {gap.cause}"
        yield CheckResult("traces", "FAIL" if gap in newest_first[0].gaps else "note", detail, gap.cure)


def examine_held_runs(held: HeldRuns) -> Iterator[CheckResult]:
    if held.latest:
        run = held.latest[0]
        latest = (
            f"{run.session_id or run.trace_id} of {run.agent_id}, at {format_utc(run.last_arrived_at)} UTC"
        )
        detail = f"{count_with_noun(held.total, 'open run')} waiting for a root span; the latest: {latest}"
        yield CheckResult("open runs", "note", detail, HELD_RUNS_FIX)


def examine_unread_spans(senders: list[UnreadSender], *, has_runs: bool) -> Iterator[CheckResult]:
    """Ordinary traces beside working agents are no fault, and share one line."""
    ordinary = [sender for sender in senders if has_runs and not sender.looks_like_an_agent]
    for sender in senders:
        if sender not in ordinary:
            detail = (
                f"{count_with_noun(sender.spans, 'span')} from {sender.name} made no session, the last at"
                f" {format_utc(sender.last_seen_at)} UTC; attributes: {', '.join(sender.attribute_names) or 'none'}"
            )
            is_blind = sender.looks_like_an_agent and not has_runs
            yield CheckResult("unread spans", "FAIL" if is_blind else "note", detail, sender.cure)
    if ordinary:
        counts = ", ".join(f"{sender.spans:,} from {sender.name}" for sender in ordinary)
        yield CheckResult("other spans", "ok", f"no part of an agent's run: {counts}")


def examine_server(api: Api) -> Iterator[CheckResult]:
    try:
        api.request("GET", "/ready")
    except ApiError as error:
        if (check := error.fields.get("check")) in ("database", "disk"):
            cause = str(error).removeprefix(f"{check}: ")
            yield CheckResult(check, "FAIL", cause, error.fields.get("fix", ""))
            return
        if error.status is None:
            raise
    status = api.status()
    yield CheckResult("server", "ok", f"{api.url} runs {status.version}")
    yield CheckResult("database", "ok", "answers")
    if status.broker_error:
        yield CheckResult("broker", "FAIL", status.broker_error, BROKER_FIX)
    else:
        yield CheckResult("broker", "ok", "answers")
    for fault in status.faults:
        if fault.cause != status.broker_error:
            detail = f"{fault.work} has been failing for {fault.failing_for_secs:,.0f} s: {fault.cause}"
            yield CheckResult("background", "FAIL", detail, fault.fix)
    yield from examine_evaluators(status.evaluators)
    yield from examine_backlog(status.backlog)
    yield from examine_results(list(api.evaluations(limit=_RECENT)))
    for backfill in api.backfills():
        if backfill.reason:
            fix = f"Mend the cause, and if it stays paused run `runscore backfill --resume {backfill.id}`."
            yield CheckResult("backfill", "note", f"paused. {backfill.reason}", fix)
    recent = list(api.sessions(limit=_RECENT))
    yield from examine_traces(recent)
    yield from examine_held_runs(status.held_runs)
    yield from examine_unread_spans(status.unread_senders, has_runs=bool(recent or status.held_runs.total))


def doctor(as_json: o.Json = False) -> None:
    unanswered = None
    try:
        results = list(examine_server(Api()))
    except ApiError as error:
        unanswered = as_command_error(error)
        fix = "Check RUNSCORE_URL and RUNSCORE_KEY, or start `runscore up`."
        results = [CheckResult("server", "FAIL", str(error), fix)]
    if unanswered and is_server_installed():
        from runscore_cli.environment_checks import examine_environment

        results += asyncio.run(examine_environment())
    if as_json:
        print_json({"findings": [result._asdict() for result in results]})
    else:
        print_table(("check", "", "finding", "fix"), results)
    if any(result.verdict == "FAIL" for result in results):
        code = unanswered.code if unanswered else Exit.FAILED
        raise CommandError("something is wrong; each fix is above", code)
