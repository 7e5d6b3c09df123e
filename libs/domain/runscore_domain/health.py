"""One verdict on an evaluator, from what has really happened to its calls."""

from datetime import datetime
from typing import NamedTuple

from runscore_contracts.evaluators import Health, JobCounts, Verdict
from runscore_contracts.states import Trouble
from runscore_contracts.status import EvaluatorStatus

SERVED_EVERY_SECS = 5

_MISSING_AFTER_SECS = 3 * SERVED_EVERY_SECS
_BEHIND_AFTER_SECS = 30
_DEFERRING_AFTER_SECS = 600
_RATE_LIMITED_FOR_SECS = 60
_FAILING_SHARE = 0.25
_MEMORY = 0.9
_COMES_BACK = "What failed meanwhile is then scored by itself."


class HealthSigns(NamedTuple):
    enabled: bool
    paused: bool
    created_at: datetime
    served_at: datetime | None
    """When a dispatcher last said that it works for this evaluator."""
    last_good_at: datetime | None
    last_bad_at: datetime | None
    trouble: str | None
    cause: str | None
    """`trouble` and `cause` describe the last bad call."""
    bad_share: float
    token_error: str | None
    slowed_at: datetime | None
    checked_at: datetime | None
    health_error: str | None
    config_error: str | None
    max_concurrency: int | None
    max_per_minute: int | None
    is_configured_by_env: bool
    is_judge: bool
    is_external: bool = False


def bad_share_after(share: float, good: int, bad: int) -> float:
    """Returns the share of bad calls among about the last ten, once these good and bad calls are counted.

    The caller counts a run of bad calls as one, so that an outage leaves no more behind it than one failure does.
    """
    kept: float = _MEMORY ** (good + bad)
    return kept * share + (1 - kept) * bad / max(good + bad, 1)


def assess_health(signs: HealthSigns, jobs: JobCounts, now: datetime) -> Health:
    verdict, detail = _verdict_and_detail(signs, jobs, now)
    is_limited = bool(signs.max_concurrency or signs.max_per_minute)
    fix = _advice_for(
        verdict,
        is_configured_by_env=signs.is_configured_by_env,
        is_judge=signs.is_judge,
        is_limited=is_limited,
    )
    return Health(verdict=verdict, detail=detail, fix=fix)


def health_from_check(checked: EvaluatorStatus) -> Health:
    """Returns the health of `default` from a check alone, where nothing is known of its calls."""
    fault = _verdict_from_route_errors(checked.health_error, checked.config_error)
    verdict, detail = fault or (Verdict.UNTRIED, "answers")
    return Health(verdict=verdict, detail=detail, fix=_advice_for(verdict, is_configured_by_env=True))


def _verdict_and_detail(signs: HealthSigns, jobs: JobCounts, now: datetime) -> tuple[Verdict, str]:
    def secs_since(moment: datetime | None) -> float:
        return (now - moment).total_seconds() if moment else float("inf")

    if signs.is_external:
        return Verdict.EXTERNAL, "its results are posted, and it is never called"
    if not signs.enabled:
        return Verdict.OFF, "no scheduler has EVALUATOR_ENDPOINT"
    if signs.paused:
        return Verdict.PAUSED, f"{jobs.pending + jobs.polling:,} job(s) are waiting"
    unserved_secs = secs_since(signs.served_at)
    if signs.served_at is None:
        unserved_secs = max(secs_since(signs.created_at), jobs.longest_due_secs)
    if unserved_secs > _MISSING_AFTER_SECS and signs.token_error:
        return Verdict.TOKEN_UNREADABLE, signs.token_error
    if unserved_secs > _MISSING_AFTER_SECS:
        return Verdict.NO_DISPATCHER, "no dispatcher is working for it"
    if found := _verdict_from_calls(signs, secs_since(signs.slowed_at)) or _verdict_from_last_check(signs):
        return found
    if jobs.longest_polling_secs > _DEFERRING_AFTER_SECS:
        return Verdict.DEFERRING, f"a job has been pending for {jobs.longest_polling_secs / 60:,.0f} min"
    if jobs.longest_due_secs > _BEHIND_AFTER_SECS:
        due_secs = jobs.longest_due_secs
        return Verdict.BEHIND, f"{jobs.pending:,} pending; one has been due for {due_secs:,.0f} s"
    if signs.last_good_at is None:
        return Verdict.UNTRIED, "no call has been answered yet"
    return Verdict.HEALTHY, "its latest calls went well"


def _verdict_from_calls(signs: HealthSigns, secs_since_slowed: float) -> tuple[Verdict, str] | None:
    if not (signs.last_bad_at and signs.trouble and signs.cause):
        return None
    last_was_bad = not signs.last_good_at or signs.last_bad_at > signs.last_good_at
    if signs.trouble == Trouble.RATE_LIMITED:
        is_recent = last_was_bad or secs_since_slowed < _RATE_LIMITED_FOR_SECS
        return (Verdict.RATE_LIMITED, signs.cause) if is_recent else None
    if signs.trouble in (Trouble.DOWN, Trouble.TOKEN_REFUSED, Trouble.NO_QUOTA) and last_was_bad:
        return Verdict(signs.trouble), signs.cause
    if last_was_bad or signs.bad_share >= _FAILING_SHARE:
        return Verdict.FAILING, signs.cause if last_was_bad else f"some of its calls fail: {signs.cause}"
    return None


def _verdict_from_last_check(signs: HealthSigns) -> tuple[Verdict, str] | None:
    """A failed check counts until a call has gone well since. An evaluator need not have the checked routes."""
    is_outdated = signs.last_good_at and signs.checked_at and signs.last_good_at > signs.checked_at
    return None if is_outdated else _verdict_from_route_errors(signs.health_error, signs.config_error)


def _verdict_from_route_errors(health: str | None, config: str | None) -> tuple[Verdict, str] | None:
    if health and not health.startswith(("HTTP 3", "HTTP 4", "HTTP 501")):
        return Verdict.DOWN, f"/health: {health}"
    if config and config.startswith(("HTTP 401", "HTTP 403")):
        return Verdict.TOKEN_REFUSED, f"/config: {config}"
    return None


def _advice_for(
    verdict: Verdict, *, is_configured_by_env: bool, is_judge: bool = False, is_limited: bool = False
) -> str:
    url, token = ("EVALUATOR_ENDPOINT", "EVALUATOR_TOKEN") if is_configured_by_env else ("its URL", "token")
    needs = " with EVALUATOR_ENDPOINT set" if is_configured_by_env else ""
    save_again = f"save its {'API key' if is_judge else 'token'} again"
    start = "See whether the provider is up" if is_judge else "Start the evaluator or mend that cause"
    mend = "Give it a working API key" if is_judge else f"Give Runscore and the evaluator the same {token}"
    faster = "Raise EVALUATOR_WORKERS, add dispatchers, or have a slow evaluator defer."
    fixes = {
        Verdict.OFF: "Set EVALUATOR_ENDPOINT for the scheduler and the dispatcher, and restart them.",
        Verdict.PAUSED: "Resume it. Nothing is dropped meanwhile.",
        Verdict.TOKEN_UNREADABLE: f"Give every service the SECRET_KEY that it was saved under, or {save_again}.",
        Verdict.NO_DISPATCHER: f"Start `runscore serve dispatcher`{needs}.",
        Verdict.DOWN: f"{start}, and check {url}. {_COMES_BACK}",
        Verdict.TOKEN_REFUSED: f"{mend}. {_COMES_BACK}",
        Verdict.NO_QUOTA: f"Add credit or quota at the provider. {_COMES_BACK}",
        Verdict.FAILING: "Mend the cause. An outage's failures are then scored by themselves; backfill any others.",
        Verdict.RATE_LIMITED: "Runscore has slowed down. Set `max_per_minute` to stay under the limit.",
        Verdict.DEFERRING: "See why the evaluator does not finish its jobs; they end as `timeout`.",
        Verdict.BEHIND: "Raise its limits, or lower its sample." if is_limited else faster,
    }
    return fixes.get(verdict, "")
