"""A session's events without their payloads, and then only the payloads that a page shows."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func
from sqlmodel import col, select

from runscore_store.database import Database, NotFoundError
from runscore_store.tables import EventRow, SessionRow


class Mark(NamedTuple):
    id: int
    ts: datetime
    event_type: str
    agent_id: str
    is_error: bool
    call_id: str | None
    name: str | None


_MARKS = """
SELECT id, ts, event_type, agent_id, is_error, call_id, coalesce(tool_name, hook_name, error_type)
FROM events WHERE session_id = $1 ORDER BY ts, id
"""


async def marks(database: Database, session_id: str) -> list[Mark]:
    async with database.connection() as connection:
        return list(map(Mark._make, await connection.fetch(_MARKS, session_id)))


async def parents(database: Database, session_id: str) -> dict[str, list[str]]:
    async with database.snapshot() as session:
        agents = await session.scalar(select(SessionRow.agents).where(SessionRow.session_id == session_id))
    return {name: agent.get("parents", []) for name, agent in (agents or {}).items()}


async def small_events(database: Database, ids: Collection[int], most_bytes: int) -> dict[int, EventRow]:
    async with database.snapshot() as session:
        small = func.octet_length(EventRow.payload) <= most_bytes
        return {
            row.id: row
            for row in await session.exec(select(EventRow).where(col(EventRow.id).in_(ids), small))
        }


async def payload(database: Database, event_id: int) -> str:
    async with database.snapshot() as session:
        found = await session.scalar(select(EventRow.payload).where(EventRow.id == event_id))
    if found is None:
        raise NotFoundError("no event has that id")
    return found
