"""Starts, feeds and cancels backfills."""

from uuid import UUID

from sqlalchemy import Uuid, insert, literal
from sqlmodel import col, select

from runscore_contracts.backfills import Backfill
from runscore_contracts.messages import JobDue, Lane
from runscore_contracts.states import Trigger
from runscore_domain.errors import ConflictError
from runscore_domain.filters import SessionFilter
from runscore_store import slicing
from runscore_store.backfills.reads import get
from runscore_store.backfills.tables import BackfillItemRow, BackfillRow
from runscore_store.database import Connection, Database, Pace
from runscore_store.jobs.queueing import NewJob, insert_jobs
from runscore_store.scheduling.planning import WAITING_ENDS
from runscore_store.scope import Scope
from runscore_store.sessions.tables import SessionRow

# One scheduler feeds at a time, so that the window holds however many there are.
_RUNNING = """
SELECT b.id, e.org_id, e.name, pg_try_advisory_xact_lock(hashtext('runscore.backfills')) AS is_our_turn
FROM backfills b JOIN evaluators e ON e.org_id = b.org_id AND e.endpoint IS NOT NULL
WHERE b.status = 'running' ORDER BY b.created_at FOR NO KEY UPDATE OF b SKIP LOCKED
"""

# A session that has a job, or is about to, stays on the list for later.
_NEXT = f"""
SELECT s.session_id FROM backfill_items i JOIN sessions s USING (org_id, session_id)
WHERE i.backfill_id = $1 AND i.org_id = $2 AND i.evaluator = $3
  AND NOT EXISTS (SELECT FROM jobs j WHERE (j.org_id, j.session_id, j.evaluator) = ($2, s.session_id, $3))
  AND NOT EXISTS (SELECT FROM ({WAITING_ENDS}) w WHERE (w.org_id, w.session_id, w.evaluator) = ($2, s.session_id, $3))
ORDER BY i.session_id
LIMIT greatest(0, $4 - (SELECT count(*) FROM jobs WHERE backfill_id IS NOT NULL AND org_id = $2 AND evaluator = $3))
FOR NO KEY UPDATE OF s SKIP LOCKED
"""

_ADVANCE = """
WITH taken AS (DELETE FROM backfill_items WHERE backfill_id = $1 AND evaluator = $2 AND session_id = ANY($3))
UPDATE backfills SET started = started + cardinality($3::text[]), status = CASE
    WHEN EXISTS (SELECT FROM backfill_items WHERE backfill_id = $1) OR EXISTS (SELECT FROM jobs WHERE backfill_id = $1)
    THEN 'running' ELSE 'done' END
WHERE id = $1
"""

_STOP = "UPDATE backfills SET status = 'cancelled' WHERE org_id = $1 AND id = $2 AND status = 'running' RETURNING true"
# A locked item is going with its session, and waiting for that could deadlock.
_DROP_ITEMS = """
DELETE FROM backfill_items WHERE backfill_id = $1 AND (evaluator, session_id) IN (
    SELECT evaluator, session_id FROM backfill_items WHERE backfill_id = $1 FOR UPDATE SKIP LOCKED
)
"""


async def create(database: Database, scope: Scope, query: SessionFilter) -> Backfill:
    filters = query.model_dump(mode="json", exclude_defaults=True)
    new = insert(BackfillRow).values(org_id=scope.org_id, filters=filters)
    async with database.session(Pace.SLOW) as session:
        row = await session.scalar(new.returning(BackfillRow))
        assert row
        listed = (
            select(
                literal(row.id, Uuid), literal(scope.lane.evaluator), SessionRow.org_id, SessionRow.session_id
            )
            .where(*await slicing.sessions(session, scope, query, evaluator_set=True))
            # Passes over a session that is deleted meanwhile.
            .with_for_update(of=col(SessionRow.session_id), read=True, key_share=True)
        )
        columns = ["backfill_id", "evaluator", "org_id", "session_id"]
        items = await session.exec(insert(BackfillItemRow).from_select(columns, listed))
        row.total, row.status = items.rowcount, "running" if items.rowcount else "done"
    return await get(database, scope, row.id)


async def cancel(database: Database, scope: Scope, backfill_id: UUID) -> Backfill:
    """The few jobs that it has in flight still end."""
    async with database.transaction(Pace.SLOW) as connection:
        if was_running := await connection.fetchval(_STOP, scope.org_id, backfill_id):
            await connection.execute(_DROP_ITEMS, backfill_id)
    backfill = await get(database, scope, backfill_id)
    if not was_running:
        raise ConflictError(f"the backfill is already {backfill.status}")
    return backfill


async def feed(database: Database, window: int) -> list[JobDue] | None:
    """Makes jobs, oldest backfill first, until each evaluator has `window`. Returns None if none is running."""
    async with database.transaction() as connection:
        running = await connection.fetch(_RUNNING)
        if not running:
            return None
        made = []
        for backfill_id, org_id, evaluator, is_our_turn in running:
            if is_our_turn:
                made += await _feed_one(connection, backfill_id, Lane(org_id, evaluator), window)
        return made


async def _feed_one(connection: Connection, backfill_id: UUID, lane: Lane, window: int) -> list[JobDue]:
    rows = await connection.fetch(_NEXT, backfill_id, *lane, window)
    wanted = [
        NewJob(session_id, lane.evaluator, Trigger.BACKFILL, None, backfill_id) for (session_id,) in rows
    ]
    jobs = await insert_jobs(connection, lane.org_id, wanted)
    await connection.execute(_ADVANCE, backfill_id, lane.evaluator, [job.session_id for job in jobs])
    return jobs
