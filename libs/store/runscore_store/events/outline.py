"""A session's events without their payloads, and then only the payloads that a page shows."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func
from sqlmodel import col, select

from runscore_domain.errors import NotFoundError
from runscore_store.database import Database
from runscore_store.events.tables import EventRow
from runscore_store.scope import Scope
from runscore_store.sessions.tables import SessionRow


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
FROM events WHERE org_id = $1 AND session_id = $2 ORDER BY ts, id
"""


async def marks(database: Database, scope: Scope, session_id: str) -> list[Mark]:
    async with database.connection() as connection:
        return list(map(Mark._make, await connection.fetch(_MARKS, scope.org_id, session_id)))


async def parents(database: Database, scope: Scope, session_id: str) -> dict[str, list[str]]:
    async with database.snapshot() as session:
        agents = await session.scalar(
            select(SessionRow.agents).where(
                SessionRow.org_id == scope.org_id, SessionRow.session_id == session_id
            )
        )
    return {name: agent.get("parents", []) for name, agent in (agents or {}).items()}


async def small_events(
    database: Database, scope: Scope, ids: Collection[int], most_bytes: int
) -> dict[int, EventRow]:
    async with database.snapshot() as session:
        small = func.octet_length(EventRow.payload) <= most_bytes
        return {
            row.id: row
            for row in await session.exec(
                select(EventRow).where(EventRow.org_id == scope.org_id, col(EventRow.id).in_(ids), small)
            )
        }


async def payload(database: Database, scope: Scope, event_id: int) -> str:
    async with database.snapshot() as session:
        found = await session.scalar(
            select(EventRow.payload).where(EventRow.org_id == scope.org_id, EventRow.id == event_id)
        )
    if found is None:
        raise NotFoundError("no event has that id")
    return found
