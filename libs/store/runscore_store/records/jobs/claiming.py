"""Claims jobs within their evaluator's limits. One that has none costs one statement for a whole batch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from runscore_contracts.messages import JobDue, Lane
from runscore_contracts.states import JobStatus
from runscore_domain.admission import SLOWED_FOR_SECS, CallBudget
from runscore_domain.evaluators import Reach
from runscore_domain.next_step import JobProgress
from runscore_store.database.connections import Connection, Database
from runscore_store.records.evaluators.calls import BUDGET_COLUMNS
from runscore_store.records.jobs import unwanted
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.jobs.queueing import GRACE, MAY_SETTLE, UNHURRIED
from runscore_store.records.sessions.transcripts import HEAD_COLUMNS, TranscriptHead, stored_transcript_sql

# A larger transcript is read when its call can start, so that waiting jobs hold little memory.
_TRANSCRIPT_WITH_CLAIM_BYTES = 256 * 1024
_WAIT_FOR_A_NEW_LANE_SECS = 1
_WAIT_BEHIND_LIVE_JOBS_SECS = 0.5


@dataclass(frozen=True, slots=True)
class NotYet:
    wait_secs: float


ClaimByStep = dict[tuple[UUID, JobStatus], Lease | NotYet]


@dataclass
class Claims:
    found: ClaimByStep = field(default_factory=dict)
    """A job that has ended, has moved on to another step, or is no longer wanted is left out."""
    rest_secs: float = 0
    """If a limit or a pause has turned some away, the time until more is worth asking for."""


_FROM_EVALUATOR = "FROM evaluators WHERE org_id = $1 AND name = $2"
_LEASE_COLUMNS = f"""
    j.id, j.status, j.fence, j.attempt_count, j.remote_id, j.traceparent, j.failures_in_a_row, j.backfill_id,
    j.recoveries, j.is_probe, j.ignores_sample, coalesce(j.failed_at, j.created_at) AS failing_since,
    coalesce(j.poll_deadline <= runscore_now(), false) AS is_last_poll,
    j.backfill_id IS NOT NULL AND (SELECT status = 'cancelled' FROM backfills WHERE id = j.backfill_id) AS is_cancelled,
    (SELECT filters::text {_FROM_EVALUATOR}), (SELECT sample_rate {_FROM_EVALUATOR}),
    (SELECT default_poll_interval_secs {_FROM_EVALUATOR}), {HEAD_COLUMNS}
"""
# The lane is only checked: no index serves IS NOT DISTINCT FROM, so the jobs are found by their ids.
_IN_MESSAGES = """
id = ANY($3) AND (id, status) IN (SELECT * FROM unnest($3::uuid[], $4::text[]))
AND (org_id, evaluator) IS NOT DISTINCT FROM ($1::int, $2::text)
"""
_JOB_SESSION = (
    "LATERAL (SELECT * FROM sessions WHERE org_id = $1 AND session_id = due.session_id LIMIT 1) AS s"
)
_SETTLED_AT = f"""(
    SELECT arrived_at + make_interval(secs => (SELECT settle_secs {_FROM_EVALUATOR}))
    FROM sessions WHERE org_id = $1 AND session_id = jobs.session_id
)"""
_IS_SETTLING = f"""
CASE WHEN {MAY_SETTLE} AND (SELECT settle_secs > 0 {_FROM_EVALUATOR}) THEN {_SETTLED_AT} > runscore_now() ELSE false END
"""
_IS_LIMITED = f"""(
    paused OR max_concurrency IS NOT NULL OR max_per_minute IS NOT NULL
    OR coalesce(slowed_at > runscore_now() - interval '{SLOWED_FOR_SECS} seconds', false)
)"""

# Claiming a POST spends the attempt, so a job that kills its dispatcher ends too. $7 is what the limits allow.
_CLAIM = f"""
WITH due AS MATERIALIZED (
    SELECT id, session_id FROM jobs WHERE {_IN_MESSAGES} AND next_attempt_at <= runscore_now() AND lease_until IS NULL
    AND (SELECT revision = $6 AND ($7::int IS NOT NULL OR NOT {_IS_LIMITED}) {_FROM_EVALUATOR}) AND NOT {_IS_SETTLING}
    LIMIT $7 FOR UPDATE SKIP LOCKED
)
UPDATE jobs j SET
    fence = fence + 1,
    lease_until = runscore_now() + make_interval(secs => $5),
    overdue_at = runscore_now() + make_interval(secs => $5),
    in_grace = false,
    reminders = 0,
    attempt_count = attempt_count + (status = 'pending')::int,
    attempted_at = CASE status WHEN 'pending' THEN runscore_now() ELSE attempted_at END,
    event_count = CASE status WHEN 'pending' THEN s.event_count ELSE j.event_count END
FROM due, {_JOB_SESSION}
WHERE j.id = ANY($3) AND j.id = due.id
RETURNING {_LEASE_COLUMNS}, CASE WHEN status = 'pending' AND s.payload_bytes <= {_TRANSCRIPT_WITH_CLAIM_BYTES}
    THEN ({stored_transcript_sql("$1", "s.session_id", "s.event_count")}) END AS stored
"""

_READ_REVISION = f"SELECT revision, {_IS_LIMITED} {_FROM_EVALUATOR}"
_LOCK_BUDGET = f"SELECT {BUDGET_COLUMNS} {_FROM_EVALUATOR} FOR NO KEY UPDATE"
# This is a statement apart from the lock's, so that it sees what the lock's previous holder has claimed.
_LOAD = f"""
SELECT runscore_now(),
       (SELECT count(*) FROM jobs WHERE org_id = $1 AND evaluator = $2 AND lease_until > runscore_now()),
       $3 AND EXISTS (SELECT FROM jobs WHERE org_id = $1 AND evaluator = $2 AND NOT {UNHURRIED}
                      AND lease_until IS NULL AND next_attempt_at <= runscore_now())
"""
_SPEND = "UPDATE evaluators SET next_call_at = $3 WHERE org_id = $1 AND name = $2"

_PUT_OFF_UNTIL_SETTLED = f"""
UPDATE jobs SET next_attempt_at = {_SETTLED_AT}, overdue_at = {_SETTLED_AT} + {GRACE}
WHERE id IN (SELECT id FROM jobs WHERE {_IN_MESSAGES} AND {_IS_SETTLING} FOR UPDATE SKIP LOCKED)
"""

# A lease may have run out only because Postgres was away. Whoever finds it so shows that Postgres is back, and gives
# its holder a last chance to record an answer that has been paid for.
_START_GRACE = f"""
UPDATE jobs SET in_grace = true, lease_until = runscore_now() + {GRACE}, overdue_at = runscore_now() + {GRACE}
WHERE id IN (
    SELECT id FROM jobs WHERE {_IN_MESSAGES} AND lease_until <= runscore_now() AND NOT in_grace FOR UPDATE SKIP LOCKED
)
"""

_READ_UNCLAIMED = f"""
SELECT extract(epoch FROM coalesce(j.lease_until, j.next_attempt_at) - runscore_now())::float8 AS wait_secs,
       j.in_grace AND j.lease_until <= runscore_now() AS is_abandoned, {_LEASE_COLUMNS}
FROM (SELECT id, session_id FROM jobs WHERE {_IN_MESSAGES}) AS due JOIN jobs j USING (id), {_JOB_SESSION}
"""


@dataclass(frozen=True)
class Claimant:
    database: Database
    lane: Lane
    revision: int
    lease_secs: float

    async def claim(self, messages: Sequence[JobDue]) -> Claims:
        """Leases the due jobs, and says how long the others must wait. All the messages must come from one queue."""
        claims = await self._claim_wanted_or_not(messages)
        leases = [one for one in claims.found.values() if isinstance(one, Lease)]
        if dropped := await unwanted.drop_unwanted_jobs(self.database, self.lane, leases):
            claims.found = {key: one for key, one in claims.found.items() if key[0] not in dropped}
        return claims

    async def _claim_wanted_or_not(self, messages: Sequence[JobDue]) -> Claims:
        claims = Claims()
        async with self.database.connection() as connection:
            claims.found |= await self._lease_due_jobs(connection, messages, None)
            if len(claims.found) == len(messages):
                return claims
            revision, is_limited = await connection.fetchrow(_READ_REVISION, *self.lane) or (None, False)
        if revision != self.revision:
            claims.rest_secs = _WAIT_FOR_A_NEW_LANE_SECS
        elif is_limited and not claims.found:
            claims = await self._claim_within_limits(messages)
        if others := [due for due in messages if due.job_and_step not in claims.found]:
            waiting = await self._explain_unclaimed(others)
            is_turned_away = any(isinstance(one, NotYet) and one.wait_secs <= 0 for one in waiting.values())
            return Claims(claims.found | waiting, claims.rest_secs if is_turned_away else 0)
        return Claims(claims.found)

    async def _lease_due_jobs(
        self, connection: Connection, messages: Sequence[JobDue], most: int | None
    ) -> ClaimByStep:
        rows = await connection.fetch(
            _CLAIM, *self._job_arguments(messages), self.lease_secs, self.revision, most
        )
        return {(row["id"], row["status"]): _lease_from_row(row) for row in rows}

    async def _claim_within_limits(self, messages: Sequence[JobDue]) -> Claims:
        async with self.database.transaction() as connection:
            if (row := await connection.fetchrow(_LOCK_BUDGET, *self.lane)) is None:
                return Claims(rest_secs=_WAIT_FOR_A_NEW_LANE_SECS)
            load = await connection.fetch(_LOAD, *self.lane, messages[0].backfill)
            now, calls_open, is_behind_live_jobs = load[0]
            if is_behind_live_jobs:
                return Claims(rest_secs=_WAIT_BEHIND_LIVE_JOBS_SECS)
            budget = CallBudget(*row)
            room = budget.room(len(messages), calls_open, now)
            found = await self._lease_due_jobs(connection, messages, room) if room else {}
            if found:
                budget = budget.after(len(found), now)
                await connection.execute(_SPEND, *self.lane, budget.next_call_at)
            return Claims(found, budget.rest_secs(now))

    async def _explain_unclaimed(self, messages: Sequence[JobDue]) -> ClaimByStep:
        async with self.database.connection() as connection:
            for statement in (_PUT_OFF_UNTIL_SETTLED, _START_GRACE):
                await connection.execute(statement, *self._job_arguments(messages))
            rows = await connection.fetch(_READ_UNCLAIMED, *self._job_arguments(messages))
        return {
            (row["id"], row["status"]): _lease_from_row(row)
            if row["is_abandoned"]
            else NotYet(row["wait_secs"])
            for row in rows
        }

    def _job_arguments(self, messages: Sequence[JobDue]) -> tuple[object, ...]:
        return *self.lane, [due.job_id for due in messages], [due.step for due in messages]


def _lease_from_row(row: Any) -> Lease:
    is_abandoned = bool(row.get("is_abandoned"))
    # A last poll that a dispatcher's death cut short is still owed.
    is_last_poll = row["is_last_poll"] and not is_abandoned
    return Lease(
        job_id=row["id"],
        fence=row["fence"],
        attempt_count=row["attempt_count"],
        remote_id=row["remote_id"],
        traceparent=row["traceparent"],
        progress=JobProgress(
            row["failures_in_a_row"], is_last_poll, row["default_poll_interval_secs"], row["is_probe"]
        ),
        head=TranscriptHead(*(row[name] for name in TranscriptHead._fields)),
        stored=row.get("stored"),
        is_abandoned=is_abandoned,
        backfill_id=row["backfill_id"],
        recoveries=row["recoveries"],
        failing_since=row["failing_since"],
        ignores_sample=row["ignores_sample"],
        is_cancelled=bool(row["is_cancelled"]),
        reach=Reach(json.loads(row["filters"] or "{}"), row["sample_rate"] or 0),
    )
