"""Stores a session's agents. A few stand in its row; many get a row each, so a batch rewrites only some."""

from collections.abc import Sequence

import msgspec
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain.new_events import NewEvent
from runscore_domain.session_facts import AgentFacts, SessionFacts
from runscore_store.database.connections import Connection
from runscore_store.database.scope import Scope
from runscore_store.tables.sessions import AgentRow, SessionRow

_MOST_IN_THE_ROW = 32
_FIELDS = ", ".join(AgentFacts.__struct_fields__)
_SESSION_AGENTS = f"SELECT agent_id, {_FIELDS} FROM session_agents WHERE session_id = $2 AND org_id = $1"
_OTHERS_OWN = f"{_SESSION_AGENTS} AND NOT has_parent AND agent_id <> ALL($3) AND NOT parents && $3"
# This finds the named agents, those that wait for one of them as a parent, and the others that ended last.
_NEEDED = f"""
SELECT named.* FROM unnest($3::text[]) AS name, LATERAL ({_SESSION_AGENTS} AND agent_id = name LIMIT 1) AS named
UNION ALL {_SESSION_AGENTS} AND NOT has_parent AND parents && $3
UNION ALL ({_OTHERS_OWN} ORDER BY end_number DESC LIMIT 1)
UNION ALL ({_OTHERS_OWN} AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 1)
"""
_SAVE = f"""
INSERT INTO session_agents (org_id, session_id, agent_id, {_FIELDS})
SELECT $1, $2, agent_id, {_FIELDS} FROM json_populate_recordset(NULL::session_agents, $3::text::json)
ON CONFLICT (session_id, org_id, agent_id) DO UPDATE
SET ({_FIELDS}) = ({", ".join(f"excluded.{name}" for name in AgentFacts.__struct_fields__)})
"""


def needs_agent_rows(facts: SessionFacts) -> bool:
    """Returns whether a stored session's agents have rows of their own, or should get them."""
    return not 0 < len(facts.agents) <= _MOST_IN_THE_ROW


async def load_agents_into_facts(
    connection: Connection, org_id: int, facts: SessionFacts, events: Sequence[NewEvent]
) -> None:
    """Loads only the agents that are needed to add these events."""
    if not facts.agents:
        named = (name for event in events for name in (event.agent_id, event.parent_id) if name)
        names = {facts.agent_id, *named}
        rows = await connection.fetch(_NEEDED, org_id, facts.session_id, list(names))
        facts.agents = {name: AgentFacts(*fields) for name, *fields in rows}


async def move_agents_to_rows(connection: Connection, org_id: int, facts: SessionFacts) -> None:
    rows = [{"agent_id": name, **msgspec.structs.asdict(agent)} for name, agent in facts.agents.items()]
    await connection.execute(_SAVE, org_id, facts.session_id, msgspec.json.encode(rows).decode())
    facts.agents = {}


async def load_agents_by_session(
    session: AsyncSession, scope: Scope, rows: Sequence[SessionRow]
) -> dict[str, dict[str, AgentFacts]]:
    found = {row.session_id: msgspec.convert(row.agents, dict[str, AgentFacts]) for row in rows}
    if apart := [session_id for session_id, agents in found.items() if not agents]:
        wanted = select(AgentRow.session_id, AgentRow.agent_id, AgentRow.event_count, AgentRow.parents).where(
            AgentRow.org_id == scope.org_id, col(AgentRow.session_id).in_(apart)
        )
        for session_id, name, event_count, parents in await session.exec(wanted):
            found[session_id][name] = AgentFacts(event_count, list(parents))
    return found
