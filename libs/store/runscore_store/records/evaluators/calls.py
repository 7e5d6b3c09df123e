"""Stores what has been seen of an evaluator: the dispatchers' calls, and the scheduler's checks."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta

from runscore_contracts.messages import Lane
from runscore_contracts.states import Trouble
from runscore_contracts.status import EvaluatorStatus
from runscore_domain.admission import CallBudget
from runscore_domain.health import bad_share_after
from runscore_store.database.connections import Connection, Database
from runscore_store.records.orgs.reads import load_ingest_policy

BUDGET_COLUMNS = ", ".join(CallBudget._fields)

_LONGEST_CAUSE = 500

_READ = f"""
SELECT runscore_now(), bad_share, {BUDGET_COLUMNS} FROM evaluators
WHERE org_id = $1 AND name = $2 AND revision = $3 FOR NO KEY UPDATE
"""
_WRITE = """
UPDATE evaluators SET served_at = runscore_now(), bad_share = $3,
    last_good_at = greatest(last_good_at, $4), last_bad_at = greatest(last_bad_at, $5),
    trouble = coalesce($6, trouble), cause = coalesce($7, cause), next_call_at = $8, slowed_at = $9, slowed_rate = $10,
    probe_at = CASE WHEN $11 AND probe_at IS NOT NULL THEN runscore_now() ELSE probe_at END
WHERE org_id = $1 AND name = $2
"""
_STORE_CHECK = """
UPDATE evaluators SET
    probe_at = CASE WHEN probe_at IS NOT NULL AND health_error IS NOT NULL AND $4::text IS NULL
                    THEN runscore_now() ELSE probe_at END,
    checked_at = runscore_now(), health_error = $4, config_error = $5,
    inactivity_timeout_secs = CASE WHEN $5::text IS NULL THEN $6 ELSE inactivity_timeout_secs END,
    default_poll_interval_secs = CASE WHEN $5::text IS NULL THEN $7 ELSE default_poll_interval_secs END,
    declared_scores = CASE WHEN $5::text IS NULL THEN $9::text::json ELSE declared_scores END
WHERE org_id = $1 AND name = $2 AND endpoint = $3 AND revision = $8
"""
_STORE_TOKEN_ERROR = """
UPDATE evaluators SET token_error = $4
WHERE org_id = $1 AND name = $2 AND revision = $3 AND token_error IS DISTINCT FROM $4
"""


@dataclass
class CallReport:
    """What came of the calls since the last report. The times are on the dispatcher's monotonic clock."""

    good: int = 0
    bad: int = 0
    """A run of bad calls with no good one between them counts as one."""
    last_good_at: float | None = None
    last_bad_at: float | None = None
    trouble: Trouble | None = None
    cause: str | None = None
    refused_call_sent_at: float | None = None
    """When the last call that got a 429 was sent."""
    retry_after_secs: float = 0
    good_rate: float = 0
    has_just_started: bool = False
    """A dispatcher that has just started may have a mended token, which is worth a probe."""


async def store_call_report(
    database: Database, lane: Lane, revision: int, report: CallReport, monotonic_now: float
) -> None:
    async with database.transaction(may_be_lost=True) as connection:
        if (row := await connection.fetchrow(_READ, *lane, revision)) is None:
            return
        now, bad_share, *fields = row
        budget = CallBudget(*fields)

        def moment(at: float | None) -> datetime | None:
            return None if at is None else now - timedelta(seconds=monotonic_now - at)

        if sent_at := moment(report.refused_call_sent_at):
            budget = budget.slowed(
                now, sent_at=sent_at, good_rate=report.good_rate, retry_after_secs=report.retry_after_secs
            )
        bad_share = bad_share_after(bad_share, report.good, report.bad)
        last_calls = moment(report.last_good_at), moment(report.last_bad_at)
        # The cause is masked before it is cut, because half of a secret would not be recognised.
        cause = await _masked(connection, lane, report.cause)
        health = bad_share, *last_calls, report.trouble, cause and cause[:_LONGEST_CAUSE]
        pacing = budget.next_call_at, budget.slowed_at, budget.slowed_rate
        await connection.execute(_WRITE, *lane, *health, *pacing, report.has_just_started)


async def store_check(database: Database, lane: Lane, revision: int, found: EvaluatorStatus) -> None:
    """If `/config` failed, the last good values stay. One that is healthy again is worth a probe."""
    timings = found.inactivity_timeout_secs, found.default_poll_interval_secs
    scores = json.dumps({key: one.model_dump(exclude_none=True) for key, one in found.scores.items()})
    async with database.connection() as connection:
        errors = [await _masked(connection, lane, one) for one in (found.health_error, found.config_error)]
        await connection.execute(_STORE_CHECK, *lane, found.endpoint, *errors, *timings, revision, scores)


async def store_token_error(database: Database, lane: Lane, revision: int, error: str | None) -> None:
    """Stores why the evaluator's token cannot be decrypted, or with None that it can."""
    await database.execute(_STORE_TOKEN_ERROR, *lane, revision, error)


async def _masked(connection: Connection, lane: Lane, words: str | None) -> str | None:
    """Returns an evaluator's words as its organisation's redaction leaves them."""
    if words and (redactor := (await load_ingest_policy(connection, lane.org_id)).redactor):
        return redactor.masked_text(words)
    return words
