"""A dispatcher's hold on a job. Each change is an UPDATE guarded by the state that it leaves."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from runscore_contracts.messages import JobDue
from runscore_store.database import Database
from runscore_store.jobs.queueing import GRACE
from runscore_store.sessions.transcripts import HEAD_COLUMNS, TranscriptHead


@dataclass(frozen=True, slots=True)
class Lease:
    job_id: UUID
    fence: int
    attempt_count: int
    failures_in_a_row: int
    remote_id: str | None
    last_poll: bool
    """The poll deadline had passed when the lease was taken."""
    default_poll_interval_secs: float | None
    traceparent: str | None
    expired: bool
    """The lease is another dispatcher's, which let it run out. No call may be made on it."""
    head: TranscriptHead


@dataclass(frozen=True, slots=True)
class NotYet:
    wait_secs: float


_LEASE_COLUMNS = f"""
    j.id, j.fence, j.attempt_count, j.failures_in_a_row, j.remote_id,
    coalesce(j.poll_deadline <= now(), false),
    (SELECT default_poll_interval_secs FROM evaluator), j.traceparent, j.lease_until <= now(), {HEAD_COLUMNS}
"""

# Claiming a POST spends the attempt, so a job that kills its dispatcher ends too.
_CLAIM = f"""
UPDATE jobs j SET
    fence = fence + 1,
    lease_until = now() + make_interval(secs => $3),
    overdue_at = now() + make_interval(secs => $3),
    reminders = 0,
    attempt_count = attempt_count + (status = 'pending')::int,
    attempted_at = CASE status WHEN 'pending' THEN now() ELSE attempted_at END,
    event_count = CASE status WHEN 'pending' THEN s.event_count ELSE j.event_count END
FROM sessions s
WHERE j.id = $1 AND j.status = $2 AND j.next_attempt_at <= now() AND j.lease_until IS NULL
  AND s.session_id = j.session_id
RETURNING {_LEASE_COLUMNS}
"""

_WHY_NOT = f"""
SELECT extract(epoch FROM coalesce(j.lease_until, j.next_attempt_at) - now())::float8, {_LEASE_COLUMNS}
FROM jobs j JOIN sessions s USING (session_id) WHERE j.id = $1 AND j.status = $2
"""

# `least` passes over a null, so only a polling job's wait is cut short by the deadline.
_RELEASE = f"""
UPDATE jobs j SET
    fence = fence + 1, lease_until = NULL, failures_in_a_row = $4, last_error = $5,
    remote_id = $6, status = CASE WHEN $6::text IS NULL THEN 'pending' ELSE 'polling' END,
    (poll_deadline, next_attempt_at, overdue_at) = (
        SELECT deadline, due, due + {GRACE}
        FROM coalesce(j.poll_deadline, now() + make_interval(secs => $7)) AS deadline,
             least(now() + make_interval(secs => $3), deadline) AS due
    )
WHERE id = $1 AND fence = $2
RETURNING extract(epoch FROM next_attempt_at - now())::float8
"""


async def claim(database: Database, due: JobDue, lease_secs: float) -> Lease | NotYet | None:
    """Returns None if the job has ended or has moved on to another step."""
    async with database.connection() as connection:
        if row := await connection.fetchrow(_CLAIM, due.job_id, due.step, lease_secs):
            return _lease(*row)
        row = await connection.fetchrow(_WHY_NOT, due.job_id, due.step)
    if not row:
        return None
    wait_secs, *columns = row
    lease = _lease(*columns)
    return lease if lease.expired else NotYet(wait_secs)


def _lease(*columns: Any) -> Lease:
    head_size = len(TranscriptHead._fields)
    return Lease(*columns[:-head_size], head=TranscriptHead(*columns[-head_size:]))  # type: ignore[misc]


async def retry_after(
    database: Database, lease: Lease, delay_secs: float, failures_in_a_row: int, error: str
) -> float | None:
    """Returns the wait until the job is due, or None if the lease has been lost."""
    return await _release(database, lease, delay_secs, failures_in_a_row, error, lease.remote_id, None)


async def poll_after(
    database: Database, lease: Lease, delay_secs: float, remote_id: str, max_poll_secs: float
) -> float | None:
    """Returns the wait until the job is due, or None if the lease has been lost."""
    return await _release(database, lease, delay_secs, 0, None, remote_id, max_poll_secs)


async def _release(database: Database, lease: Lease, *changes: object) -> float | None:
    async with database.connection() as connection:
        wait_secs: float | None = await connection.fetchval(_RELEASE, lease.job_id, lease.fence, *changes)
    return wait_secs
