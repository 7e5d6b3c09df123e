"""Backfills: a fixed list of sessions, which are given jobs a few at a time."""

import json
from uuid import UUID

from sqlalchemy import Uuid, insert, literal
from sqlmodel import col, select

from runscore_contracts.api import Backfill
from runscore_contracts.messages import JobDue
from runscore_contracts.states import Trigger
from runscore_domain.filters import SessionFilter
from runscore_store.database import ConflictError, Database, NotFoundError
from runscore_store.jobs.queueing import NewJob, insert_jobs
from runscore_store.sessions import reads as sessions
from runscore_store.tables import BackfillItemRow, BackfillRow, SessionRow

_READ = """
SELECT id, status, filters::text, total, created_at,
       started - (SELECT count(*) FROM jobs WHERE backfill_id = b.id) AS finished,
       (SELECT count(*) FROM evaluations WHERE backfill_id = b.id AND status <> 'done') AS failed
FROM backfills b WHERE $1::uuid IS NULL OR id = $1 ORDER BY status <> 'running', created_at DESC LIMIT 50
"""

# One scheduler feeds at a time, so that the window holds however many there are.
_RUNNING = """
SELECT id, pg_try_advisory_xact_lock(hashtext('runscore.backfills')) FROM backfills
WHERE status = 'running' ORDER BY created_at FOR NO KEY UPDATE SKIP LOCKED
"""

# A session that has a job, or is about to, stays on the list for later.
_NEXT = """
SELECT s.session_id FROM backfill_items i JOIN sessions s USING (session_id)
WHERE i.backfill_id = $1 AND NOT s.end_waiting AND NOT EXISTS (SELECT FROM jobs j WHERE j.session_id = s.session_id)
ORDER BY i.session_id LIMIT $2 FOR UPDATE OF s SKIP LOCKED
"""

_ADVANCE = """
WITH taken AS (DELETE FROM backfill_items WHERE backfill_id = $1 AND session_id = ANY($2))
UPDATE backfills SET started = started + cardinality($2::text[]), status = CASE
    WHEN EXISTS (SELECT FROM backfill_items WHERE backfill_id = $1) OR EXISTS (SELECT FROM jobs WHERE backfill_id = $1)
    THEN 'running' ELSE 'done' END
WHERE id = $1
"""


async def create(database: Database, query: SessionFilter) -> Backfill:
    filters = query.model_dump(mode="json", exclude_defaults=True)
    async with database.session() as session:
        row = await session.scalar(insert(BackfillRow).values(filters=filters).returning(BackfillRow))
        assert row
        where = await sessions.conditions(session, query, evaluator_set=True)
        listed = select(literal(row.id, Uuid), col(SessionRow.session_id)).where(*where)
        items = await session.exec(insert(BackfillItemRow).from_select(["backfill_id", "session_id"], listed))
        row.total, row.status = items.rowcount, "running" if items.rowcount else "done"
    return await get(database, row.id)


async def latest(database: Database, only: UUID | None = None) -> list[Backfill]:
    async with database.connection() as connection:
        rows = await connection.fetch(_READ, only)
    return [Backfill(**{**row, "filters": json.loads(row["filters"])}) for row in rows]


async def get(database: Database, backfill_id: UUID) -> Backfill:
    if found := await latest(database, backfill_id):
        return found[0]
    raise NotFoundError("no backfill has that id")


async def cancel(database: Database, backfill_id: UUID) -> Backfill:
    """The few jobs that it has in flight still end."""
    async with database.transaction() as connection:
        stop = "UPDATE backfills SET status = 'cancelled' WHERE id = $1 AND status = 'running' RETURNING true"
        was_running = await connection.fetchval(stop, backfill_id)
        await connection.execute("DELETE FROM backfill_items WHERE backfill_id = $1", backfill_id)
    backfill = await get(database, backfill_id)
    if not was_running:
        raise ConflictError(f"the backfill is already {backfill.status}")
    return backfill


async def feed(database: Database, window: int) -> list[JobDue] | None:
    """Makes jobs, oldest backfill first, until `window` are in flight. Returns None if no backfill is running."""
    async with database.transaction() as connection:
        running = await connection.fetch(_RUNNING)
        if not (running and running[0][1]):
            return [] if running else None
        room = window - await connection.fetchval("SELECT count(*) FROM jobs WHERE backfill_id IS NOT NULL")
        made: list[JobDue] = []
        for backfill_id, _ in running:
            rows = await connection.fetch(_NEXT, backfill_id, max(room - len(made), 0))
            jobs = await insert_jobs(
                connection, [NewJob(row[0], Trigger.BACKFILL, None, backfill_id) for row in rows]
            )
            await connection.execute(_ADVANCE, backfill_id, [job.session_id for job in jobs])
            made += jobs
        return made
