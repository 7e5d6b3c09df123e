"""Lists the jobs in flight."""

from sqlmodel import col, select

from runscore_contracts.api import Job, JobPage
from runscore_contracts.filters import JobQuery
from runscore_store.database import Database
from runscore_store.reads.matching import name_conditions, page_of
from runscore_store.tables import JobRow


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
