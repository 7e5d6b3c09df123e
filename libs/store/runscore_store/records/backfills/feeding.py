"""Gives the running backfills their jobs a few at a time, and pauses one whose results are failures."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any
from uuid import UUID

from runscore_contracts.messages import JobDue, Lane
from runscore_contracts.states import Trigger
from runscore_domain.next_step import Result
from runscore_store.database.connections import Connection, Database
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.jobs.queueing import NewJob, insert_jobs
from runscore_store.tables.scheduling import WAITING_ENDS

# A failure takes the place of a good score, so few are risked until some have gone well.
_FIRST_WINDOW = 8

# The evaluator's lock keeps it from being deleted before its jobs are there.
_PARTS = """
SELECT p.*, b.org_id, b.last_earlier_result, coalesce(e.is_on, false) AS is_on, e.is_on IS NULL AS is_gone,
       p.resumes_itself AND e.last_good_at > p.paused_at AS is_well_again
FROM (SELECT * FROM backfills WHERE status = 'running' FOR NO KEY UPDATE SKIP LOCKED) AS b
JOIN backfill_parts p ON p.backfill_id = b.id AND NOT p.is_over
LEFT JOIN LATERAL (
    SELECT enabled AND NOT paused AS is_on, last_good_at FROM evaluators
    WHERE org_id = b.org_id AND name = p.evaluator AND NOT p.evaluator_was_deleted FOR KEY SHARE
) AS e ON true
ORDER BY b.created_at
"""

# A session that has a job, or is about to, stays on the list for later.
_LOCK_NEXT_SESSIONS = f"""
SELECT s.session_id, i.ignores_sample, (
    SELECT status = 'done' AND trigger IN ('backfill', 'manual', 'recovery') AND position > $6
    FROM evaluations WHERE (session_id, org_id, evaluator) = (s.session_id, $2, $3) AND is_latest
) AS is_scored_since
FROM backfill_items i JOIN sessions s USING (org_id, session_id)
WHERE i.backfill_id = $1 AND i.org_id = $2 AND i.evaluator = $3
  AND NOT EXISTS (SELECT FROM jobs j WHERE (j.org_id, j.session_id, j.evaluator) = ($2, s.session_id, $3))
  AND NOT EXISTS (SELECT FROM ({WAITING_ENDS}) w WHERE (w.org_id, w.session_id, w.evaluator) = ($2, s.session_id, $3))
ORDER BY i.session_id
LIMIT greatest(0, $4 - (SELECT count(*) FROM jobs WHERE backfill_id = ANY($5) AND evaluator = $3))
FOR NO KEY UPDATE OF s SKIP LOCKED
"""

_THE_PART = "backfill_id = $1 AND evaluator = $2"
_DELETE_ITEMS = f"DELETE FROM backfill_items WHERE {_THE_PART} AND session_id = ANY($3)"
# A part that is locked is being given a result, and is looked at in the next round.
_CHANGE_PART = f"""
UPDATE backfill_parts SET {{change}} WHERE (backfill_id, evaluator) IN (
    SELECT backfill_id, evaluator FROM backfill_parts WHERE {_THE_PART} AND {{condition}} FOR UPDATE SKIP LOCKED
)
"""
_RESUME = _CHANGE_PART.format(change="paused_at = NULL, streak = 0", condition="true")
_COUNT_AS_FINISHED = (
    _CHANGE_PART.format(change="finished = finished + $3", condition="true") + "RETURNING true"
)
_CLOSE = _CHANGE_PART.format(
    change="is_over = true",
    condition=f"""NOT EXISTS (SELECT FROM jobs WHERE {_THE_PART})
    AND ($3 OR NOT EXISTS (SELECT FROM backfill_items WHERE {_THE_PART}))""",
)
_FINISH = """
UPDATE backfills SET status = 'done'
WHERE id = ANY($1) AND NOT EXISTS (SELECT FROM backfill_parts WHERE backfill_id = id AND NOT is_over)
"""
_PUT_BACK = f"""
WITH withdrawn AS (
    DELETE FROM jobs WHERE id IN (
        SELECT j.id FROM jobs j JOIN sessions s USING (session_id, org_id)
        WHERE {_THE_PART} AND status = 'pending' AND lease_until IS NULL FOR UPDATE SKIP LOCKED
    ) RETURNING backfill_id, evaluator, session_id, org_id, ignores_sample
)
INSERT INTO backfill_items (backfill_id, evaluator, session_id, org_id, ignores_sample) SELECT * FROM withdrawn
"""
_DROP_JOBS = """
DELETE FROM jobs WHERE id IN (
    SELECT j.id FROM jobs j WHERE backfill_id IS NOT NULL AND lease_until IS NULL
    AND (SELECT status = 'cancelled' FROM backfills WHERE id = backfill_id) FOR UPDATE SKIP LOCKED
)
"""

_READ_STREAK = f"SELECT streak FROM backfill_parts WHERE {_THE_PART} FOR UPDATE"
_ADD_RESULTS = f"""
UPDATE backfill_parts SET finished = finished + $3, failed = failed + $4, streak = $5,
    last_error = coalesce($6, last_error), resumes_itself = coalesce($7, resumes_itself),
    paused_at = coalesce(paused_at, CASE WHEN $5 <= -patience THEN runscore_now() END)
WHERE {_THE_PART}
"""


async def add_results_to_progress(
    connection: Connection,
    lane: Lane,
    results: Sequence[tuple[Lease, Result]],
    recoverable: Container[object],
) -> None:
    """Counts results towards their backfills, in the transaction that records those results."""
    by_backfill: defaultdict[UUID, list[tuple[Lease, Result]]] = defaultdict(list)
    for lease, result in results:
        if lease.backfill_id:
            by_backfill[lease.backfill_id].append((lease, result))
    for backfill_id, its_results in sorted(by_backfill.items()):
        streak = await connection.fetchval(_READ_STREAK, backfill_id, lane.evaluator) or 0
        for _, result in its_results:
            # A run that could not be sent says nothing of the evaluator.
            if result.trouble or not result.error:
                streak = min(streak, 0) - 1 if result.error else max(streak, 0) + 1
        failures = [(one.error, lease.job_id in recoverable) for lease, one in its_results if one.error]
        counts = len(its_results), len(failures), streak
        last = failures[-1] if failures else (None, None)
        await connection.execute(_ADD_RESULTS, backfill_id, lane.evaluator, *counts, *last)


async def drop_cancelled_jobs(connection: Connection) -> None:
    """Deletes cancelled backfills' jobs. A deferred job would keep its session from the next backfill for an hour."""
    await connection.execute(_DROP_JOBS)


async def queue_backfill_jobs(database: Database, window: int) -> list[JobDue] | None:
    """Tops each evaluator up to `window` jobs, oldest backfill first. Returns the new jobs, or None if all are idle."""
    async with database.transaction() as connection:
        # One scheduler feeds at a time, so that the window holds however many there are.
        if not await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext('runscore.backfills'))"):
            return None
        await drop_cancelled_jobs(connection)
        parts = await connection.fetch(_PARTS)
        switched_on = (part for part in parts if part["is_on"])
        active = [part for part in switched_on if not part["paused_at"] or part["is_well_again"]]
        made = []
        for part in parts:
            key = part["backfill_id"], part["evaluator"]
            if part in active:
                made += await _queue_jobs_for_part(connection, part, window, active)
            elif part["paused_at"]:
                await connection.execute(_PUT_BACK, *key)
            await connection.execute(_CLOSE, *key, part["is_gone"])
        if parts:
            await connection.execute(_FINISH, [part["backfill_id"] for part in parts])
        return made if active else None


async def _queue_jobs_for_part(
    connection: Connection, part: Any, window: int, active: list[Any]
) -> list[JobDue]:
    backfill_id, lane = part["backfill_id"], Lane(part["org_id"], part["evaluator"])
    if part["paused_at"]:
        await connection.execute(_RESUME, backfill_id, lane.evaluator)
    earned = 2 * part["streak"] if part["streak"] > 0 else part["streak"]
    window = min(window, max(_FIRST_WINDOW + earned, 1))
    sharing = [one["backfill_id"] for one in active if (one["org_id"], one["evaluator"]) == lane]
    last_earlier_result = part["last_earlier_result"]
    rows = await connection.fetch(
        _LOCK_NEXT_SESSIONS, backfill_id, *lane, window, sharing, last_earlier_result
    )
    # What another request has had scored since this one began is not paid for again.
    scored = [row["session_id"] for row in rows if row["is_scored_since"]]
    if scored and not await connection.fetchval(_COUNT_AS_FINISHED, backfill_id, lane.evaluator, len(scored)):
        scored = []
    wanted = [
        NewJob(
            session_id,
            lane.evaluator,
            Trigger.BACKFILL,
            backfill_id=backfill_id,
            ignores_sample=ignores_sample,
        )
        for session_id, ignores_sample, is_scored_since in rows
        if not is_scored_since
    ]
    jobs = await insert_jobs(connection, lane.org_id, wanted)
    taken = scored + [job.session_id for job in jobs]
    await connection.execute(_DELETE_ITEMS, backfill_id, lane.evaluator, taken)
    return jobs
