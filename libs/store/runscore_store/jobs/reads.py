"""The jobs in flight."""

from sqlmodel import col, select

from runscore_contracts.api import Backlog, Job, JobPage
from runscore_domain.filters import JobQuery
from runscore_store.database import Database
from runscore_store.slicing import name_conditions, page_of
from runscore_store.tables import JobRow

_BACKLOG = """
SELECT count(*) FILTER (WHERE status = 'pending') AS pending,
       count(*) FILTER (WHERE status = 'polling') AS polling,
       count(*) FILTER (WHERE lease_until > now()) AS calls_open,
       count(*) FILTER (WHERE failures_in_a_row > 0) AS retrying,
       extract(epoch FROM now() - min(created_at)) AS oldest_job_secs,
       extract(epoch FROM now() - min(due) FILTER (WHERE due <= now())) AS longest_unclaimed_secs,
       (SELECT extract(epoch FROM now() - min(arrived_at)) FROM sessions WHERE end_waiting)
           AS longest_unscheduled_secs,
       (SELECT last_error FROM jobs WHERE failures_in_a_row > 0 ORDER BY attempted_at DESC LIMIT 1)
           AS last_retry_error
FROM jobs, coalesce(lease_until, next_attempt_at) AS due
"""


async def backlog(database: Database) -> Backlog:
    async with database.connection() as connection:
        (row,) = await connection.fetch(_BACKLOG)
    return Backlog(**row)


async def page(database: Database, query: JobQuery) -> JobPage:
    """Oldest first, since those are the ones to worry about."""
    async with database.snapshot() as session:
        where = await name_conditions(session, JobRow, query, "session_id")
        if query.status:
            where.append(col(JobRow.status).in_(query.status))
        if query.cursor is not None:
            where.append(col(JobRow.position) > query.cursor)
        found = await session.exec(
            select(JobRow).where(*where).order_by(col(JobRow.position)).limit(query.limit + 1)
        )
        rows, cursor = page_of(found.all(), query.limit, lambda row: row.position)
    return JobPage(jobs=[Job.model_validate(row, from_attributes=True) for row in rows], next_cursor=cursor)
