"""Queues again what failed through an evaluator's trouble, once a call goes well; and until then probes it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from runscore_contracts.messages import JobDue, Lane
from runscore_contracts.states import Trigger
from runscore_domain.next_step import Recovery, Result
from runscore_store.database.connections import Connection, Database
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.jobs.queueing import NewJob, insert_jobs

_MOST_RECOVERIES = 2
_FIRST_PROBE_SECS = 10
_LAST_PROBE_SECS = 300

_ADD_FAILURES = """
INSERT INTO recoveries (org_id, evaluator, session_id, evaluation_id, recoveries, ignores_sample)
SELECT $1, $2, session_id, evaluation_id, recoveries, ignores_sample
FROM unnest($3::text[], $4::uuid[], $5::int[], $6::bool[], $7::timestamptz[])
     AS failed (session_id, evaluation_id, recoveries, ignores_sample, since)
WHERE NOT EXISTS (SELECT FROM evaluators WHERE org_id = $1 AND name = $2 AND last_good_at > since)
ON CONFLICT (session_id, org_id, evaluator) DO UPDATE SET evaluation_id = excluded.evaluation_id,
    recoveries = excluded.recoveries, failed_at = excluded.failed_at, tried_at = excluded.tried_at,
    ignores_sample = excluded.ignores_sample
RETURNING evaluation_id
"""
_DROP_OUTDATED = """
DELETE FROM recoveries WHERE (session_id, org_id, evaluator) IN (
    SELECT session_id, org_id, evaluator FROM recoveries r
    WHERE failed_at <= runscore_now() - make_interval(secs => $1)
       OR NOT EXISTS (SELECT FROM evaluations WHERE (evaluation_id, org_id) = (r.evaluation_id, r.org_id) AND is_latest)
    FOR UPDATE SKIP LOCKED
)
"""
_WITH_FAILURES = """
SELECT org_id, name, probe_at, probe_secs, runscore_now() AS now,
       CASE WHEN last_good_at > last_bad_at OR trouble NOT IN ('down', 'token_refused', 'no_quota') OR trouble IS NULL
            THEN last_good_at END AS well_at,
       (SELECT count(*) FROM jobs WHERE org_id = e.org_id AND evaluator = e.name AND trigger = 'recovery') AS in_flight
FROM evaluators e
WHERE enabled AND NOT paused
  AND EXISTS (SELECT FROM recoveries WHERE org_id = e.org_id AND evaluator = e.name)
FOR KEY SHARE SKIP LOCKED
"""
_LOCK_NEXT_SESSIONS = """
SELECT s.session_id, r.recoveries FROM recoveries r JOIN sessions s USING (session_id, org_id)
WHERE r.org_id = $1 AND r.evaluator = $2 AND r.failed_at < coalesce($3, 'infinity'::timestamptz)
  AND NOT EXISTS (SELECT FROM jobs j WHERE (j.org_id, j.session_id, j.evaluator) = ($1, s.session_id, $2))
ORDER BY r.tried_at LIMIT $4 FOR NO KEY UPDATE OF s SKIP LOCKED
"""
# Now that the sessions are locked, no other result can come.
_MARK_TRIED = """
UPDATE recoveries r SET tried_at = runscore_now() WHERE org_id = $1 AND evaluator = $2 AND session_id = ANY($3)
AND EXISTS (SELECT FROM evaluations WHERE (evaluation_id, org_id) = (r.evaluation_id, r.org_id) AND is_latest)
RETURNING session_id, recoveries, ignores_sample
"""
_PLAN_PROBE = """
UPDATE evaluators SET probe_secs = $3, probe_at = runscore_now() + $4
WHERE (org_id, name) IN (SELECT org_id, name FROM evaluators WHERE org_id = $1 AND name = $2
                         FOR NO KEY UPDATE SKIP LOCKED)
"""
_NO_MORE_PROBES = """
UPDATE evaluators SET probe_at = NULL, probe_secs = NULL WHERE (org_id, name) IN (
    SELECT org_id, name FROM evaluators e WHERE probe_at IS NOT NULL
    AND NOT EXISTS (SELECT FROM recoveries WHERE org_id = e.org_id AND evaluator = e.name) FOR NO KEY UPDATE SKIP LOCKED
)
"""


async def add_recoverable_failures(
    connection: Connection, lane: Lane, failures: Sequence[tuple[Lease, Result]]
) -> set[object]:
    """Lists the just recorded failures that will be tried again, and returns the ids of their jobs."""
    rows = []
    for lease, result in failures:
        if result.recovery is not Recovery.NEVER and lease.recoveries < _MOST_RECOVERIES:
            since = lease.failing_since if result.recovery is Recovery.AFTER_AN_OUTAGE else None
            rows.append((lease.head.session_id, lease.job_id, lease.recoveries, lease.ignores_sample, since))
    added = await connection.fetch(_ADD_FAILURES, *lane, *zip(*rows, strict=True)) if rows else []
    return {row[0] for row in added}


async def drop_outdated_failures(database: Database, within_secs: float) -> None:
    """Forgets the failures that are too old, or are no longer their session's latest result from that evaluator."""
    async with database.connection() as connection:
        await connection.execute(_DROP_OUTDATED, within_secs)
        await connection.execute(_NO_MORE_PROBES)


async def queue_recovery_jobs(
    database: Database, window: int, wait_scale: float
) -> tuple[list[JobDue], bool]:
    """Tops each evaluator that is well up to `window` jobs. Returns the new jobs, and whether any recovery is on."""
    made, is_busy = [], False
    async with database.transaction() as connection:
        if not await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext('runscore.recoveries'))"):
            return [], False
        for row in await connection.fetch(_WITH_FAILURES):
            lane, jobs = Lane(row["org_id"], row["name"]), []
            if row["well_at"]:
                room = max(window - row["in_flight"], 0)
                jobs = await _queue_failures(connection, lane, row["well_at"], room)
            is_recovering = bool(jobs or row["in_flight"])
            is_busy |= is_recovering
            made += jobs if is_recovering else await _queue_probe_if_due(connection, lane, row, wait_scale)
    return made, is_busy


async def _queue_probe_if_due(
    connection: Connection, lane: Lane, row: Any, wait_scale: float
) -> list[JobDue]:
    """Queues one failure as a probe. The failures take turns, so that a hopeless one does not stand for them all."""
    if row["probe_at"] and row["probe_at"] > row["now"]:
        return []
    pause_secs = min(2 * row["probe_secs"], _LAST_PROBE_SECS) if row["probe_secs"] else _FIRST_PROBE_SECS
    await connection.execute(_PLAN_PROBE, *lane, pause_secs, timedelta(seconds=wait_scale * pause_secs))
    return await _queue_failures(connection, lane, None, 1) if row["probe_at"] else []


async def _queue_failures(
    connection: Connection, lane: Lane, failed_before: object, most: int
) -> list[JobDue]:
    locked = [row[0] for row in await connection.fetch(_LOCK_NEXT_SESSIONS, *lane, failed_before, most)]
    is_probe = failed_before is None
    jobs = [
        NewJob(
            session_id,
            lane.evaluator,
            Trigger.RECOVERY,
            recoveries=count + 1,
            is_probe=is_probe,
            ignores_sample=ignores_sample,
        )
        for session_id, count, ignores_sample in await connection.fetch(_MARK_TRIED, *lane, locked)
    ]
    return await insert_jobs(connection, lane.org_id, jobs)
