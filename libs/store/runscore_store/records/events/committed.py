"""Finds how far events can be followed by id.

Ids are drawn before the commit, so a low one may appear after a high one. Each writer therefore holds a shared
advisory lock whose key is the last id drawn before it began. Every id up to the lowest such key is visible now, or
never will be.
"""

from runscore_store.database.connections import Database

_LAST_DRAWN = "coalesce(pg_sequence_last_value('events_id_seq'), 0)"

ANNOUNCE_WRITER = f"pg_advisory_xact_lock_shared({_LAST_DRAWN})"

_LOWEST_WRITER = """
SELECT min(classid::bigint << 32 | objid::bigint) FROM pg_locks
WHERE locktype = 'advisory' AND mode = 'ShareLock' AND objsubid = 1
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


async def load_last_settled_event_id(database: Database) -> int:
    """Returns the id up to which no event can still appear. Read the events only after this has returned."""
    async with database.connection() as connection:
        last_drawn: int = await connection.fetchval(f"SELECT {_LAST_DRAWN}")
        lowest_writer: int | None = await connection.fetchval(_LOWEST_WRITER)
    return last_drawn if lowest_writer is None else min(last_drawn, lowest_writer)
