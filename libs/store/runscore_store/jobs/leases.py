"""A dispatcher's hold on jobs. Each change is an UPDATE guarded by the state that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from runscore_contracts.messages import JobDue, Lane
from runscore_contracts.states import JobStatus
from runscore_domain.next_step import Poll, Progress, Retry
from runscore_store.database import Connection, Database
from runscore_store.jobs.queueing import GRACE
from runscore_store.sessions.transcripts import HEAD_COLUMNS, Stored, TranscriptHead, stored_query

# A larger transcript is read when its call can start, so that waiting jobs hold little memory.
_TRANSCRIPT_WITH_CLAIM_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Lease:
    job_id: UUID
    fence: int
    attempt_count: int
    remote_id: str | None
    traceparent: str | None
    progress: Progress
    head: TranscriptHead
    stored: Stored | None
    """The transcript, if it came with the claim."""
    is_abandoned: bool
    """The lease is another dispatcher's, which let it run out. No call may be made on it."""


@dataclass(frozen=True, slots=True)
class NotYet:
    wait_secs: float


_LEASE_COLUMNS = f"""
    j.id, j.status, j.fence, j.attempt_count, j.remote_id, j.traceparent, j.failures_in_a_row,
    coalesce(j.poll_deadline <= runscore_now(), false) AS is_last_poll,
    (SELECT default_poll_interval_secs FROM evaluators WHERE org_id = $1 AND name = $2), {HEAD_COLUMNS}
"""
# The lane is only checked: no index serves IS NOT DISTINCT FROM, so the jobs are found by their ids.
_NAMED = """
id = ANY($3) AND (id, status) IN (SELECT * FROM unnest($3::uuid[], $4::text[]))
AND (org_id, evaluator) IS NOT DISTINCT FROM ($1::int, $2::text)
"""
_ITS_SESSION = (
    "LATERAL (SELECT * FROM sessions WHERE org_id = $1 AND session_id = due.session_id LIMIT 1) AS s"
)

# Claiming a POST spends the attempt, so a job that kills its dispatcher ends too.
_CLAIM = f"""
WITH due AS MATERIALIZED (
    SELECT id, session_id FROM jobs WHERE {_NAMED} AND next_attempt_at <= runscore_now() AND lease_until IS NULL
    FOR UPDATE SKIP LOCKED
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
FROM due, {_ITS_SESSION}
WHERE j.id = ANY($3) AND j.id = due.id
RETURNING {_LEASE_COLUMNS}, CASE WHEN status = 'pending' AND s.payload_bytes <= {_TRANSCRIPT_WITH_CLAIM_BYTES}
    THEN ({stored_query("$1", "s.session_id", "s.event_count")}) END AS stored
"""

# A lease may have run out only because Postgres was away. Whoever finds it so shows that Postgres is back, and gives
# its holder a last chance to record an answer that has been paid for.
_START_GRACE = f"""
UPDATE jobs SET in_grace = true, lease_until = runscore_now() + {GRACE}, overdue_at = runscore_now() + {GRACE}
WHERE id IN (
    SELECT id FROM jobs WHERE {_NAMED} AND lease_until <= runscore_now() AND NOT in_grace FOR UPDATE SKIP LOCKED
)
"""

_WHY_NOT = f"""
SELECT extract(epoch FROM coalesce(j.lease_until, j.next_attempt_at) - runscore_now())::float8 AS wait_secs,
       j.in_grace AND j.lease_until <= runscore_now() AS is_abandoned, {_LEASE_COLUMNS}
FROM (SELECT id, session_id FROM jobs WHERE {_NAMED}) AS due JOIN jobs j USING (id), {_ITS_SESSION}
"""

# `least` passes over a null, so only a polling job's wait is cut short by the deadline.
_RELEASE = f"""
UPDATE jobs j SET
    fence = j.fence + 1, lease_until = NULL, failures_in_a_row = step.failures, last_error = step.error,
    remote_id = step.remote_id, status = CASE WHEN step.remote_id IS NULL THEN 'pending' ELSE 'polling' END,
    (poll_deadline, next_attempt_at, overdue_at) = (
        SELECT deadline, due, due + {GRACE}
        FROM coalesce(j.poll_deadline, runscore_now() + make_interval(secs => step.give_up_after)) AS deadline,
             least(runscore_now() + make_interval(secs => step.delay), deadline) AS due
    )
FROM unnest($1::uuid[], $2::int[], $3::float8[], $4::int[], $5::text[], $6::text[], $7::float8[])
     AS step (id, fence, delay, failures, error, remote_id, give_up_after)
WHERE j.id = ANY($1) AND (j.id, j.fence) = (step.id, step.fence)
RETURNING j.id, extract(epoch FROM j.next_attempt_at - runscore_now())::float8
"""

_HAND_BACK = f"""
UPDATE jobs SET
    fence = fence + 1, lease_until = NULL, overdue_at = runscore_now() + {GRACE},
    attempt_count = attempt_count - (status = 'pending')::int,
    attempted_at = CASE WHEN status = 'polling' OR attempt_count > 1 THEN attempted_at END,
    event_count = CASE WHEN status = 'polling' OR attempt_count > 1 THEN event_count END
WHERE id = ANY($1) AND (id, fence) IN (SELECT * FROM unnest($1::uuid[], $2::int[]))
RETURNING id, 0::float8
"""


async def claim(
    database: Database, lane: Lane, messages: Sequence[JobDue], lease_secs: float
) -> dict[tuple[UUID, JobStatus], Lease | NotYet]:
    """A job that has ended, or has moved on to another step, is left out."""
    found: dict[tuple[UUID, JobStatus], Lease | NotYet] = {}
    async with database.connection() as connection:
        for row in await connection.fetch(_CLAIM, *lane, *_ids_and_steps(messages), lease_secs):
            found[row["id"], row["status"]] = _lease(row)
        if others := [due for due in messages if due.job_and_step not in found]:
            await connection.execute(_START_GRACE, *lane, *_ids_and_steps(others))
            for row in await connection.fetch(_WHY_NOT, *lane, *_ids_and_steps(others)):
                found[row["id"], row["status"]] = (
                    _lease(row) if row["is_abandoned"] else NotYet(row["wait_secs"])
                )
    return found


def _ids_and_steps(messages: Sequence[JobDue]) -> tuple[list[UUID], list[str]]:
    return [due.job_id for due in messages], [due.step for due in messages]


def _lease(row: Any) -> Lease:
    is_abandoned = bool(row.get("is_abandoned"))
    # A last poll that a dispatcher's death cut short is still owed.
    is_last_poll = row["is_last_poll"] and not is_abandoned
    return Lease(
        job_id=row["id"],
        fence=row["fence"],
        attempt_count=row["attempt_count"],
        remote_id=row["remote_id"],
        traceparent=row["traceparent"],
        progress=Progress(row["failures_in_a_row"], is_last_poll, row["default_poll_interval_secs"]),
        head=TranscriptHead(*(row[name] for name in TranscriptHead._fields)),
        stored=row.get("stored"),
        is_abandoned=is_abandoned,
    )


async def release(connection: Connection, steps: Sequence[tuple[Lease, Retry | Poll]]) -> dict[UUID, float]:
    """Returns the wait until each job is due. One whose lease has been lost is left out."""
    rows = [(lease.job_id, lease.fence, step.delay_secs, *_changes(lease, step)) for lease, step in steps]
    return await _waits(connection, _RELEASE, rows)


def _changes(lease: Lease, step: Retry | Poll) -> tuple[int, str | None, str | None, float | None]:
    if isinstance(step, Retry):
        return step.failures_in_a_row, step.cause, lease.remote_id, None
    return 0, None, step.remote_id, step.give_up_after_secs


async def hand_back(connection: Connection, leases: Sequence[Lease]) -> dict[UUID, float]:
    """Like `release`, for jobs whose call never started. They get their attempt back."""
    return await _waits(connection, _HAND_BACK, [(lease.job_id, lease.fence) for lease in leases])


async def _waits(
    connection: Connection, statement: str, rows: Sequence[tuple[Any, ...]]
) -> dict[UUID, float]:
    if not rows:
        return {}
    return {job_id: wait for job_id, wait in await connection.fetch(statement, *zip(*rows, strict=True))}  # noqa: C416
