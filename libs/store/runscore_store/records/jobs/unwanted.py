"""Drops the work that nobody wants any more: an evaluator no longer covers it, or its backfill was cancelled.

Every job is checked once it is claimed, so no race, retry or crash lets an unwanted transcript out. Dropping work at
the time of the change as well only keeps the queue and its counts true.
"""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import Select, and_, or_, select
from sqlmodel import col

from runscore_contracts.messages import Lane
from runscore_domain.evaluators import Reach
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.records.jobs.leases import Lease
from runscore_store.records.sessions.locking import lock_sessions
from runscore_store.slicing.operators import one_of, same_session
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.backfills import BackfillItemRow
from runscore_store.tables.columns import sql_and_arguments
from runscore_store.tables.evaluators import RecoveryRow
from runscore_store.tables.jobs import JobRow
from runscore_store.tables.sessions import SessionRow

_BATCH = 1000

_OF_SESSIONS = "org_id = $1 AND evaluator = $2 AND session_id = ANY($3)"
# A session's first job stands in for its row of coverage, so the row is written when that job goes.
_DROP_JOBS = f"""
WITH dropped AS (DELETE FROM jobs WHERE {_OF_SESSIONS} AND {{condition}} RETURNING session_id, trigger),
unrecovered AS (
    DELETE FROM recoveries WHERE {_OF_SESSIONS}
    AND session_id IN (SELECT session_id FROM dropped WHERE trigger = 'recovery')
)
INSERT INTO coverage (org_id, evaluator, session_id, seen_count, known_count, started_at)
SELECT $1, $2, session_id, 0, 0, started_at FROM sessions
WHERE org_id = $1 AND session_id = ANY(ARRAY(SELECT session_id FROM dropped)) ON CONFLICT DO NOTHING
"""
_DROP_LEASED_JOBS = _DROP_JOBS.format(
    condition="(id, fence) IN (SELECT * FROM unnest($4::uuid[], $5::int[]))"
)
_DROP_WAITING: dict[Any, str] = {
    BackfillItemRow: f"DELETE FROM backfill_items WHERE {_OF_SESSIONS} AND ignores_sample = $4",
    RecoveryRow: f"DELETE FROM recoveries WHERE {_OF_SESSIONS} AND ignores_sample = $4",
    # A job that is polling has been sent and paid for, so it is left to end.
    JobRow: _DROP_JOBS.format(condition="status = 'pending' AND lease_until IS NULL AND ignores_sample = $4"),
}


def _select_out_of_reach(table: Any, lane: Lane, reach: Reach) -> Select[Any]:
    """Selects the session and `ignores_sample` of each of the lane's rows that the evaluator does not cover."""
    in_filters, in_sample = coverage_conditions(*reach)
    is_covered = and_(in_filters, or_(in_sample, col(table.ignores_sample)))
    in_lane = table.org_id == lane.org_id, table.evaluator == lane.evaluator
    found = select(table.session_id, table.ignores_sample)
    return found.where(*in_lane, *same_session(table, SessionRow), ~is_covered)


async def drop_unwanted_jobs(database: Database, lane: Lane, leases: Sequence[Lease]) -> set[UUID]:
    """Deletes, with no result, those of the leased jobs that must not be called. Returns their ids."""
    out_of_reach = await _session_ids_out_of_reach(database, lane, leases)
    unwanted = [one for one in leases if one.is_cancelled or one.head.session_id in out_of_reach]
    if not unwanted:
        return set()
    session_ids = [lease.head.session_id for lease in unwanted]
    job_ids, fences = [lease.job_id for lease in unwanted], [lease.fence for lease in unwanted]
    async with database.transaction() as connection:
        await lock_sessions(connection, lane.org_id, session_ids, wait=True)
        await connection.execute(_DROP_LEASED_JOBS, *lane, session_ids, job_ids, fences)
    return set(job_ids)


async def _session_ids_out_of_reach(database: Database, lane: Lane, leases: Sequence[Lease]) -> set[str]:
    """Only a job that has yet to send its transcript can be out of reach."""
    to_post = [lease.head.session_id for lease in leases if lease.remote_id is None]
    if not to_post or leases[-1].reach.is_everything:
        return set()
    query = _select_out_of_reach(JobRow, lane, leases[-1].reach).where(one_of(JobRow.session_id, to_post))
    return {row["session_id"] for row in await database.fetch(*sql_and_arguments(query))}


async def drop_work_out_of_reach(database: Database, lane: Lane, reach: Reach) -> None:
    """Deletes the waiting jobs, recoveries and backfills' items of the sessions that the evaluator does not cover."""
    for table, statement in () if reach.is_everything else _DROP_WAITING.items():
        query = _select_out_of_reach(table, lane, reach)
        rows = await database.fetch(*sql_and_arguments(query), pace=Pace.SLOW)
        for start in range(0, len(rows), _BATCH):
            async with database.transaction() as connection:
                await _drop_rows(connection, lane, statement, rows[start : start + _BATCH])


async def _drop_rows(connection: Connection, lane: Lane, statement: str, rows: list[Any]) -> None:
    """A session that is busy is passed over. Its job is dropped when it is claimed."""
    locked = await lock_sessions(connection, lane.org_id, [row["session_id"] for row in rows], wait=False)
    for ignores_sample in (False, True):
        session_ids = locked & {row["session_id"] for row in rows if row["ignores_sample"] is ignores_sample}
        await connection.execute(statement, *lane, list(session_ids), ignores_sample)
