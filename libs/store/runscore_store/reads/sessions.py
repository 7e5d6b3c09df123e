"""Reads sessions."""

from sqlalchemy import func
from sqlmodel import col, select

from runscore_store.database import Database
from runscore_store.tables import SessionRow


async def count_with_prefix(database: Database, prefix: str) -> tuple[int, int]:
    """How many sessions there are, and how many of their ids start so."""
    matching = func.count().filter(col(SessionRow.session_id).startswith(prefix, autoescape=True))
    async with database.snapshot() as session:
        return (await session.exec(select(func.count(), matching))).one()
