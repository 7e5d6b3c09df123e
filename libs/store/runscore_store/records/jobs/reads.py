"""The jobs in flight."""

from sqlmodel import col, select

from runscore_contracts.evaluations import Job, JobPage
from runscore_contracts.queries.lists import JobQuery
from runscore_contracts.states import JobStatus
from runscore_contracts.status import Backlog
from runscore_store.database.connections import Database
from runscore_store.database.paging import split_page
from runscore_store.database.scope import Scope
from runscore_store.slicing.resolving import name_conditions
from runscore_store.tables.jobs import JOB_COUNTS, JobRow
from runscore_store.tables.scheduling import WAITING_ENDS

_BACKLOG = f"""
WITH ours AS NOT MATERIALIZED (SELECT * FROM jobs WHERE $1::int IS NULL OR org_id = $1)
SELECT {JOB_COUNTS},
       extract(epoch FROM runscore_now() - min(created_at)) AS oldest_job_secs,
       extract(epoch FROM runscore_now() - min(due) FILTER (WHERE due <= runscore_now())) AS longest_unclaimed_secs,
       (SELECT extract(epoch FROM runscore_now() - min(arrived_at)) FROM ({WAITING_ENDS}) AS waiting
        JOIN sessions USING (org_id, session_id) WHERE $1::int IS NULL OR org_id = $1) AS longest_unscheduled_secs,
       (SELECT last_error FROM ours WHERE failures_in_a_row > 0 ORDER BY attempted_at DESC LIMIT 1) AS last_retry_error
FROM ours, coalesce(lease_until, next_attempt_at) AS due
"""


async def load_backlog(database: Database, scope: Scope | None) -> Backlog:
    """Returns the organisation's backlog, or with no scope that of all organisations together."""
    (row,) = await database.fetch(_BACKLOG, scope and scope.org_id)
    return Backlog(**row)


async def list_jobs(database: Database, scope: Scope, query: JobQuery) -> JobPage:
    """Lists the oldest jobs first, since those are the ones to worry about."""
    async with database.snapshot(scope) as session:
        where = await name_conditions(session, scope, JobRow, query, "session_id", "evaluator")
        where += col(JobRow.org_id) == scope.org_id, col(JobRow.status).in_(query.status or list(JobStatus))
        if query.cursor is not None:
            where.append(col(JobRow.position) > query.cursor)
        found = await session.exec(
            select(JobRow).where(*where).order_by(col(JobRow.position)).limit(query.limit + 1)
        )
        rows, cursor = split_page(found.all(), query.limit, lambda row: row.position)
    return JobPage(jobs=[Job.model_validate(row, from_attributes=True) for row in rows], next_cursor=cursor)
