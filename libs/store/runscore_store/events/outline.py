"""A session's events without their payloads, and then only the payloads that a page shows."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement
from sqlmodel import col, select

from runscore_domain.errors import NotFoundError
from runscore_store.database import Database
from runscore_store.events import parts
from runscore_store.events.tables import WHOLE_SIZE, EventRow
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
    return {
        row.id: row
        for row in await _whole(database, scope, col(EventRow.id).in_(ids), most_bytes >= WHOLE_SIZE)
    }


async def payload(database: Database, scope: Scope, event_id: int) -> str:
    for row in await _whole(database, scope, col(EventRow.id) == event_id):
        return row.payload
    raise NotFoundError("no event has that id")


async def _whole(database: Database, scope: Scope, *where: ColumnElement[bool]) -> Sequence[EventRow]:
    async with database.snapshot() as session:
        rows = (await session.exec(select(EventRow).where(EventRow.org_id == scope.org_id, *where))).all()
        await parts.fill_in(session, rows)
    return rows
