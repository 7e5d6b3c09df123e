"""Finds where an organisation's data names one user, and erases what lies outside the user's sessions."""

import asyncio
from typing import Any

from runscore_domain.redaction.user_ids import stored_forms
from runscore_domain.user_mentions import json_names_user, text_in_every_spelling
from runscore_store.database.connections import Connection
from runscore_store.records import audit, unread_senders
from runscore_store.records.facets import forgetting
from runscore_store.tables.sessions import SET_ASIDE

_OWNERS_AT_ONCE = 20

# Each of these gives texts and their owners. They are read as JSON in Python, because Postgres refuses some JSON.
_HELD_SPANS = "FROM traces JOIN spans USING (trace_id, org_id) WHERE org_id = $1 AND waiting"
_SPANS_WITHOUT_A_SESSION = f"SELECT trace_id AS owner, span AS text {_HELD_SPANS} AND session_id IS NULL"
_SPANS_OF_SESSIONS = f"SELECT session_id AS owner, span AS text {_HELD_SPANS} AND session_id IS NOT NULL"
_EVENTS_SET_ASIDE = f"""
SELECT session_id AS owner, payload AS text FROM events
WHERE org_id = $1 AND session_id = ANY(array(SELECT session_id FROM sessions WHERE org_id = $1 AND {SET_ASIDE}))
"""
_MAY_NAME_THEM = "EXISTS (SELECT FROM unnest($2::text[]) AS part WHERE strpos(text, part) > 0)"

_DELETE_TRACES = """
DELETE FROM traces WHERE org_id = $1 AND trace_id IN (
    SELECT trace_id FROM traces WHERE org_id = $1 AND trace_id = ANY($2) AND session_id IS NULL ORDER BY 1 FOR UPDATE
)
"""
_DELETE_FEEDBACK = "DELETE FROM labels WHERE org_id = $1 AND author = ANY($2) AND source = 'user'"
_DROP_EXPLANATIONS = """
UPDATE alerts SET why = NULL
WHERE org_id = $1 AND EXISTS (SELECT FROM unnest($2::text[]) AS id WHERE strpos(why, id) > 0)
"""
_ERASE_FROM_BACKFILLS = """
UPDATE backfills SET filters = jsonb_set(filters::jsonb, '{user_id}', (
    SELECT jsonb_agg(CASE WHEN named = ANY($2) THEN '[erased]' ELSE named END)
    FROM json_array_elements_text(filters -> 'user_id') AS named
))::json WHERE org_id = $1 AND (filters -> 'user_id')::jsonb ?| $2::text[]
"""
# An evaluator's last error may quote the session that it failed on.
_DROP_QUOTING_ERRORS = [
    f"""UPDATE {table} SET {column} = 'its words were erased with a user' WHERE {is_ours}
    AND EXISTS (SELECT FROM unnest($2::text[]) AS id WHERE strpos({column}, id) > 0)"""
    for table, column, is_ours in (
        ("evaluators", "cause", "org_id = $1"),
        ("backfill_parts", "last_error", "backfill_id IN (SELECT b.id FROM backfills b WHERE org_id = $1)"),
    )
]


async def load_stored_forms(connection: Connection, org_id: int, user_id: str) -> list[str]:
    """Returns the id as it is sent, and the hash that redaction stores in its place."""
    return stored_forms(
        await connection.fetchval("SELECT user_key FROM orgs WHERE id = $1", org_id), [user_id]
    )


async def find_sessions_that_traits_miss(connection: Connection, org_id: int, forms: list[str]) -> list[str]:
    """Returns the ids of sessions that name the user in a span that is still held, or that could not be read."""
    by_spans = await _find_owners_naming_user(connection, org_id, forms, _SPANS_OF_SESSIONS)
    return by_spans + await _find_owners_naming_user(connection, org_id, forms, _EVENTS_SET_ASIDE)


async def erase_outside_sessions(connection: Connection, org_id: int, forms: list[str]) -> None:
    trace_ids = await _find_owners_naming_user(connection, org_id, forms, _SPANS_WITHOUT_A_SESSION)
    await connection.execute(_DELETE_TRACES, org_id, trace_ids)
    await connection.execute(_DELETE_FEEDBACK, org_id, forms)
    for statement in (_DROP_EXPLANATIONS, _ERASE_FROM_BACKFILLS, *_DROP_QUOTING_ERRORS):
        await connection.execute(statement, org_id, forms)
    await audit.erase_user_from_entries(connection, org_id, forms)
    await forgetting.doubt_names_holding(connection, org_id, forms)
    await unread_senders.drop_senders_naming(connection, org_id, forms)


async def _find_owners_naming_user(
    connection: Connection, org_id: int, forms: list[str], texts: str
) -> list[Any]:
    def owners_naming_user(rows: list[Any]) -> set[Any]:
        return {owner for owner, text in rows if json_names_user(text, forms)}

    likely, parts = (
        f"FROM ({texts}) AS texts WHERE {_MAY_NAME_THEM}",
        list(map(text_in_every_spelling, forms)),
    )
    owners = [owner for (owner,) in await connection.fetch(f"SELECT DISTINCT owner {likely}", org_id, parts)]
    found: list[Any] = []
    for start in range(0, len(owners), _OWNERS_AT_ONCE):
        some = owners[start : start + _OWNERS_AT_ONCE]
        rows = await connection.fetch(f"SELECT owner, text {likely} AND owner = ANY($3)", org_id, parts, some)
        found += await asyncio.to_thread(owners_naming_user, rows)
    return found
