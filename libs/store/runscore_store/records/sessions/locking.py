"""Locks sessions' rows. The lock guards a session's facts, its coverage, its jobs and its results."""

from collections.abc import Collection

from runscore_store.database.connections import Connection

_LOCK = """
SELECT session_id FROM sessions WHERE org_id = $1 AND session_id = ANY($2) ORDER BY session_id FOR NO KEY UPDATE
"""


async def lock_sessions(
    connection: Connection, org_id: int, session_ids: Collection[str], *, wait: bool
) -> set[str]:
    """Returns the ids that were locked. A batch does not wait, so that one busy session holds up no other."""
    rows = await connection.fetch(_LOCK if wait else f"{_LOCK} SKIP LOCKED", org_id, list(session_ids))
    return {session_id for (session_id,) in rows}
