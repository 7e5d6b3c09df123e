"""Loads a session's events without their payloads, and then only the payloads that a page shows."""

import asyncio
from collections.abc import Collection

from sqlmodel import col, select

from runscore_contracts.conversation.steps import EventMark
from runscore_domain.errors import NotFoundError, UnknownSessionError
from runscore_domain.folding import RequestFolder
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.events import parts
from runscore_store.records.sessions import roster
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow

_MARKS = """
SELECT id, ts, event_type, agent_id, is_error, call_id, coalesce(tool_name, hook_name, error_type),
       coalesce(whole_size, octet_length(payload))
FROM events WHERE org_id = $1 AND session_id = $2
"""
_STORED = """
SELECT id, convert_to(payload, 'UTF8') AS payload, event_type, agent_id, is_error
FROM events WHERE id = ANY($1) ORDER BY ts, number
"""


async def load_event_marks(
    database: Database, scope: Scope, session_id: str, ids: Collection[int] | None = None
) -> list[EventMark]:
    """Returns the marks of the whole session, or of those `ids` that belong to it."""
    if ids is None:
        rows = await database.fetch(f"{_MARKS} ORDER BY ts, number", scope.org_id, session_id)
    else:
        rows = await database.fetch(f"{_MARKS} AND id = ANY($3)", scope.org_id, session_id, list(ids))
    return list(map(EventMark._make, rows))


async def load_parent_by_agent(database: Database, scope: Scope, session_id: str) -> dict[str, str]:
    """Returns the first parent of each sub-agent."""
    async with database.snapshot(scope) as session:
        row = await session.get(SessionRow, (session_id, scope.org_id))
        if row is None:
            return {}
        agents = (await roster.load_agents_by_session(session, scope, [row]))[session_id]
    return {
        name: known[0]
        for name, agent in agents.items()
        if name != row.agent_id and (known := [one for one in agent.parents if one != name and one in agents])
    }


async def load_folded_payloads(
    database: Database, scope: Scope, session_id: str, ids: list[int]
) -> dict[int, str]:
    """`ids` must come from the session's marks. Each request leaves out what an earlier one among them has."""
    async with database.connection() as connection:
        rows = await connection.fetch(_STORED, ids)
        if len(rows) < len(ids):
            raise UnknownSessionError
        shared = await parts.load_parts_used_by(
            connection, scope.org_id, session_id, (row[1] for row in rows)
        )

    def folded_payloads_by_id() -> dict[int, str]:
        folder = RequestFolder()
        return {
            event_id: folder.folded_payload(event_type, agent_id, stored, shared, is_error=is_error).decode()
            for event_id, stored, event_type, agent_id, is_error in rows
        }

    return await asyncio.to_thread(folded_payloads_by_id)


async def load_event_payload(database: Database, scope: Scope, event_id: int) -> str:
    async with database.snapshot(scope) as session:
        wanted = select(EventRow).where(EventRow.org_id == scope.org_id, col(EventRow.id) == event_id)
        rows = (await session.exec(wanted)).all()
        await parts.restore_whole_payloads(session, rows)
    if not rows:
        raise NotFoundError("no event has that id")
    return rows[0].payload
