"""Removes sessions whole: their events, traces, jobs, evaluations and scores, and the names that only they used."""

from datetime import datetime
from typing import NamedTuple

from runscore_contracts.dimensions import write_trait
from runscore_domain.errors import UnknownSessionError
from runscore_domain.profiles import OTHER_USER
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.events.committed import load_last_settled_event_id
from runscore_store.records.facets import forgetting
from runscore_store.tables.columns import listed_predicate
from runscore_store.tables.scheduling import WAITING_ENDS

_PRUNE_BATCH = 500


class SessionSelection(NamedTuple):
    """Selects some of an organisation's sessions by a condition on `s`, whose arguments start at $3."""

    condition: str
    arguments: tuple[object, ...] = ()


EVERY_SESSION = SessionSelection("true")

_AWAITS_NO_SCORE = f"""
NOT EXISTS (SELECT FROM jobs j WHERE j.org_id = $1 AND j.session_id = s.session_id)
AND NOT EXISTS (SELECT FROM ({WAITING_ENDS}) w WHERE w.org_id = $1 AND w.session_id = s.session_id)
"""
_NOT_REVIEWED = """
NOT EXISTS (SELECT FROM labels l WHERE l.org_id = $1 AND l.session_id = s.session_id AND source = 'reviewer')
"""
_CHOSEN = f"SELECT session_id FROM sessions s WHERE org_id = $1 AND {listed_predicate('started_at')} AND {{}}"
# This deletes a user's spans that have yet to become a session, whichever convention names the user.
_HELD_FOR_A_USER = """
DELETE FROM traces t WHERE org_id = $1 AND waiting AND session_id IS NULL AND EXISTS (
    SELECT FROM spans s, jsonb_each_text(replace(span, '\\u0000', '')::jsonb -> 'attributes') AS said
    WHERE (s.trace_id, s.org_id) = (t.trace_id, $1) AND said.key ~* 'user[._]?id$' AND said.value = $2
)
"""

_ITS_TRACES = "FROM traces WHERE org_id = $1 AND session_id = ANY($2)"
_WITH_A_BUSY_TRACE = f"""
WITH ours AS MATERIALIZED (SELECT trace_id {_ITS_TRACES} FOR UPDATE SKIP LOCKED)
SELECT session_id {_ITS_TRACES} AND trace_id NOT IN (SELECT * FROM ours)
"""

# Only the ids and times of deleted rows are kept, and only for as long as someone might still be paging.
_DELETE_AND_MARK = """
WITH gone AS (DELETE FROM {table} WHERE org_id = $1 AND session_id = ANY($2) RETURNING {key} AS id, {time} AS at)
INSERT INTO deleted_rows (org_id, kind, lowest, highest, ids, times)
SELECT $1, '{table}', min(id), max(id), array_agg(id), array_agg(at) FROM gone HAVING count(*) > 0
"""
_LISTS = (
    _DELETE_AND_MARK.format(table="events", key="id", time="ts"),
    _DELETE_AND_MARK.format(table="evaluations", key="position", time="completed_at"),
)
_DROP_OLD_MARKS = """
DELETE FROM deleted_rows WHERE position IN (
    SELECT position FROM deleted_rows WHERE deleted_at < runscore_now() - interval '1 day' FOR UPDATE SKIP LOCKED
)
"""


async def delete_session(database: Database, scope: Scope, session_id: str) -> None:
    """A job in flight is deleted too, and its result is then refused."""
    committed = await load_last_settled_event_id(database)
    key = scope.org_id, [session_id]
    while True:
        async with database.transaction(Pace.SLOW) as connection:
            await connection.execute(f"SELECT {_ITS_TRACES} ORDER BY trace_id FOR UPDATE", *key)
            lock = "SELECT true FROM sessions WHERE org_id = $1 AND session_id = ANY($2) FOR UPDATE"
            if not await connection.fetchval(lock, *key):
                raise UnknownSessionError
            if await _delete_locked_sessions(connection, *key, committed):
                return


def sessions_older_than(before: datetime, *, reviewed_too: bool) -> SessionSelection:
    condition = f"started_at < $3 AND last_event_at < $3 AND {_AWAITS_NO_SCORE}"
    return SessionSelection(condition if reviewed_too else f"{condition} AND {_NOT_REVIEWED}", (before,))


def sessions_past_retention(days: int) -> SessionSelection:
    return SessionSelection("arrived_at < runscore_now() - make_interval(days => $3)", (days,))


def sessions_naming_user(user_id: str, before: datetime | None) -> SessionSelection:
    condition = "traits && $3::text[] AND coalesce(last_event_at < $4, true)"
    return SessionSelection(
        condition, ([write_trait(name, user_id) for name in ("user_id", OTHER_USER)], before)
    )


async def delete_session_batch(database: Database, scope: Scope, choice: SessionSelection) -> int:
    """Returns how many were deleted. Batches keep each transaction short, so an interruption loses nothing."""
    committed = await load_last_settled_event_id(database)
    async with database.transaction(Pace.SLOW) as connection:
        batch = f"{_CHOSEN.format(choice.condition)} ORDER BY started_at LIMIT $2 FOR UPDATE SKIP LOCKED"
        rows = await connection.fetch(batch, scope.org_id, _PRUNE_BATCH, *choice.arguments)
        return await _delete_locked_sessions(connection, scope.org_id, [row[0] for row in rows], committed)


async def count_selected_sessions(
    database: Database, scope: Scope, choice: SessionSelection, most: int | None
) -> int:
    counting = f"SELECT count(*) FROM ({_CHOSEN.format(choice.condition)} LIMIT $2) AS few"
    count: int = await database.fetchval(counting, scope.org_id, most, *choice.arguments, pace=Pace.SLOW)
    return count


async def erase_user_outside_sessions(database: Database, scope: Scope, user_id: str) -> None:
    """Erases the user's held spans and feedback, and the alerts' explanations that name the user."""
    async with database.transaction(Pace.SLOW) as connection:
        await connection.execute(_HELD_FOR_A_USER, scope.org_id, user_id)
        feedback = "DELETE FROM labels WHERE org_id = $1 AND author = $2 AND source = 'user'"
        await connection.execute(feedback, scope.org_id, user_id)
        naming_them = "UPDATE alerts SET why = NULL WHERE org_id = $1 AND strpos(why, $2) > 0"
        await connection.execute(naming_them, scope.org_id, user_id)


async def _delete_locked_sessions(
    connection: Connection, org_id: int, locked: list[str], committed_event: int
) -> int:
    """Returns how many were deleted. A session whose trace ingest has locked is left, to avoid a deadlock."""
    busy = {row[0] for row in await connection.fetch(_WITH_A_BUSY_TRACE, org_id, locked)}
    session_ids = [session_id for session_id in locked if session_id not in busy]
    if session_ids:
        async with forgetting.forgetting_unused_names(connection, org_id, session_ids, committed_event):
            for statement in _LISTS:
                await connection.execute(statement, org_id, session_ids)
            for table in ("labels", "parts", "sessions"):
                delete = f"DELETE FROM {table} WHERE org_id = $1 AND session_id = ANY($2)"
                await connection.execute(delete, org_id, session_ids)
            await connection.execute(_DROP_OLD_MARKS)
    return len(session_ids)
