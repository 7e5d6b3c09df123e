"""A dispatcher's hold on jobs. Each change is an UPDATE guarded by the state that it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from runscore_domain.evaluators import Reach
from runscore_domain.next_step import JobProgress, Poll, Retry
from runscore_store.database.connections import Connection
from runscore_store.records.jobs.queueing import GRACE
from runscore_store.records.sessions.transcripts import StoredTranscript, TranscriptHead


@dataclass(frozen=True, slots=True)
class Lease:
    job_id: UUID
    fence: int
    attempt_count: int
    remote_id: str | None
    traceparent: str | None
    progress: JobProgress
    head: TranscriptHead
    stored: StoredTranscript | None
    """The transcript, if it came with the claim."""
    is_abandoned: bool
    """The lease is another dispatcher's, which let it run out. No call may be made on it."""
    backfill_id: UUID | None
    recoveries: int
    failing_since: datetime
    """When the attempt before this one failed."""
    ignores_sample: bool
    is_cancelled: bool
    """The job belongs to a backfill that has been cancelled."""
    reach: Reach
    """The evaluator's filters and sample at the time of the claim."""


# `least` passes over a null, so only a polling job's wait is cut short by the deadline.
_RESCHEDULE = f"""
UPDATE jobs j SET
    fence = j.fence + 1, lease_until = NULL, failures_in_a_row = step.failures, last_error = step.error,
    failed_at = CASE WHEN step.failures > 0 THEN runscore_now() END, is_probe = j.is_probe AND step.remote_id IS NULL,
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

_WITHDRAW = """
DELETE FROM jobs WHERE id = ANY($1) AND (id, fence) IN (SELECT * FROM unnest($1::uuid[], $2::int[]))
RETURNING id, 0::float8
"""


async def reschedule_jobs(
    connection: Connection, steps: Sequence[tuple[Lease, Retry | Poll]]
) -> dict[UUID, float]:
    """Returns the wait until each job is due. One whose lease has been lost is left out."""
    rows = [
        (lease.job_id, lease.fence, step.delay_secs, *_step_columns(lease, step)) for lease, step in steps
    ]
    return await _fetch_wait_by_job(connection, _RESCHEDULE, rows)


def _step_columns(lease: Lease, step: Retry | Poll) -> tuple[int, str | None, str | None, float | None]:
    if isinstance(step, Retry):
        return step.failures_in_a_row, step.cause, lease.remote_id, None
    return 0, None, step.remote_id, step.give_up_after_secs


async def hand_back_jobs(connection: Connection, leases: Sequence[Lease]) -> dict[UUID, float]:
    """Gives back jobs whose call never started, with their attempt unspent. Returns a wait of 0 for each."""
    return await _fetch_wait_by_job(connection, _HAND_BACK, [(lease.job_id, lease.fence) for lease in leases])


async def withdraw_jobs(connection: Connection, leases: Sequence[Lease]) -> dict[UUID, float]:
    """Deletes jobs that end with no result. Returns a wait of 0 for each job whose lease still held."""
    return await _fetch_wait_by_job(connection, _WITHDRAW, [(lease.job_id, lease.fence) for lease in leases])


async def _fetch_wait_by_job(
    connection: Connection, statement: str, rows: list[tuple[Any, ...]]
) -> dict[UUID, float]:
    changed = await connection.fetch(statement, *zip(*rows, strict=True)) if rows else []
    return {row[0]: row[1] for row in changed}
