"""Removes sessions whole: their events, traces, jobs, evaluations and scores, and the names that only they used."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from runscore_contracts.dimensions import write_trait
from runscore_contracts.queries.syntax import write_pair
from runscore_domain.errors import UnavailableError, UnknownSessionError
from runscore_domain.profiles import OTHER_USER
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.facets import forgetting, usage
from runscore_store.records.sessions import erasing
from runscore_store.tables.columns import listed_predicate
from runscore_store.tables.scheduling import WAITING_ENDS

_PRUNE_BATCH = 500
_TAGS_OF_USERS = ("user_id", "userId", "user.id", "user")


class SessionSelection(NamedTuple):
    """Selects some of an organisation's sessions by a condition on `s`, whose arguments start at $3."""

    condition: str
    arguments: tuple[object, ...] = ()


class UserSelection(NamedTuple):
    """Selects the sessions that name a user, under any form in which the id may be stored."""

    user_id: str
    before: datetime | None


Selection = SessionSelection | UserSelection

EVERY_SESSION = SessionSelection("true")

_AWAITS_NO_SCORE = f"""
NOT EXISTS (SELECT FROM jobs j WHERE j.org_id = $1 AND j.session_id = s.session_id)
AND NOT EXISTS (SELECT FROM ({WAITING_ENDS}) w WHERE w.org_id = $1 AND w.session_id = s.session_id)
"""
_NOT_REVIEWED = """
NOT EXISTS (SELECT FROM labels l WHERE l.org_id = $1 AND l.session_id = s.session_id AND source = 'reviewer')
"""
_CHOSEN = f"SELECT session_id FROM sessions s WHERE org_id = $1 AND {listed_predicate('started_at')} AND {{}}"
_NAMES_A_USER = "(traits && $3::text[] OR session_id = ANY($4)) AND coalesce(last_event_at < $5, true)"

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
    key, deleted = (scope.org_id, [session_id]), 0
    while not deleted:
        async with database.transaction(Pace.SLOW, scope) as connection:
            await connection.execute(f"SELECT {_ITS_TRACES} ORDER BY trace_id FOR UPDATE", *key)
            lock = "SELECT true FROM sessions WHERE org_id = $1 AND session_id = ANY($2) FOR UPDATE"
            if not await connection.fetchval(lock, *key):
                raise UnknownSessionError
            if deleted := await _delete_locked_sessions(connection, *key):
                await audit.add_audit_entry(connection, scope, "session.deleted", session_id, sessions=1)
    await _sweep_names_now(database, scope)


def sessions_older_than(before: datetime, *, reviewed_too: bool) -> Selection:
    condition = f"started_at < $3 AND last_event_at < $3 AND {_AWAITS_NO_SCORE}"
    return SessionSelection(condition if reviewed_too else f"{condition} AND {_NOT_REVIEWED}", (before,))


def sessions_past_retention(days: int) -> SessionSelection:
    return SessionSelection("arrived_at < runscore_now() - make_interval(days => $3)", (days,))


def sessions_naming_user(user_id: str, before: datetime | None) -> Selection:
    return UserSelection(user_id, before)


async def _resolve_selection(connection: Connection, org_id: int, choice: Selection) -> SessionSelection:
    if isinstance(choice, SessionSelection):
        return choice
    forms = await erasing.load_stored_forms(connection, org_id, choice.user_id)
    traits = [write_trait(name, form) for name in ("user_id", OTHER_USER) for form in forms]
    traits += [write_trait("tag", write_pair(key, form)) for key in _TAGS_OF_USERS for form in forms]
    others = await erasing.find_sessions_that_traits_miss(connection, org_id, forms)
    return SessionSelection(_NAMES_A_USER, (traits, others, choice.before))


async def delete_session_batch(
    database: Database, scope: Scope, choice: Selection, recorded_as: str | None
) -> int:
    """Returns how many were deleted. Batches keep each transaction short, so an interruption loses nothing."""
    async with database.transaction(Pace.SLOW, scope) as connection:
        condition, arguments = await _resolve_selection(connection, scope.org_id, choice)
        batch = f"{_CHOSEN.format(condition)} ORDER BY started_at LIMIT $2 FOR UPDATE SKIP LOCKED"
        # One more than a batch shows whether this batch is the last.
        chosen = [row[0] for row in await connection.fetch(batch, scope.org_id, _PRUNE_BATCH + 1, *arguments)]
        deleted = await _delete_locked_sessions(connection, scope.org_id, chosen[:_PRUNE_BATCH])
        if deleted and recorded_as:
            await audit.accumulate_audit_entry(connection, scope, "sessions.pruned", recorded_as, deleted)
    if len(chosen) <= _PRUNE_BATCH:
        await _sweep_names_now(database, scope)
    return deleted


async def count_selected_sessions(
    database: Database, scope: Scope, choice: Selection, most: int | None
) -> int:
    async with database.connection(Pace.SLOW, scope) as connection:
        condition, arguments = await _resolve_selection(connection, scope.org_id, choice)
        counting = f"SELECT count(*) FROM ({_CHOSEN.format(condition)} LIMIT $2) AS few"
        count: int = await connection.fetchval(counting, scope.org_id, most, *arguments)
    return count


async def erase_user_outside_sessions(database: Database, scope: Scope, user_id: str) -> None:
    """Erases the user's held spans and feedback, and the user's id from alerts, backfills and the audit log."""
    async with database.transaction(Pace.SLOW, scope) as connection:
        forms = await erasing.load_stored_forms(connection, scope.org_id, user_id)
        await erasing.erase_outside_sessions(connection, scope.org_id, forms)


async def drop_old_deletion_marks(database: Database) -> None:
    await database.execute(_DROP_OLD_MARKS, pace=Pace.SLOW)


async def _delete_locked_sessions(connection: Connection, org_id: int, locked: list[str]) -> int:
    """Returns how many were deleted. A session whose trace ingest has locked is left, to avoid a deadlock."""
    busy = {row[0] for row in await connection.fetch(_WITH_A_BUSY_TRACE, org_id, locked)}
    session_ids = [session_id for session_id in locked if session_id not in busy]
    if session_ids:
        await connection.execute(usage.NO_TABLE_SCANS)
        names = await usage.load_names_used_by(connection, org_id, session_ids)
        for statement in _LISTS:
            await connection.execute(statement, org_id, session_ids)
        for table in ("labels", "parts", "sessions"):
            delete = f"DELETE FROM {table} WHERE org_id = $1 AND session_id = ANY($2)"
            await connection.execute(delete, org_id, session_ids)
        await forgetting.doubt_names(connection, org_id, names)
    return len(session_ids)


async def _sweep_names_now(database: Database, scope: Scope) -> None:
    """Makes the lists right by the time a deletion is reported as over. The scheduler sweeps whatever this leaves."""
    with suppress(UnavailableError):
        while await forgetting.sweep_name_batch(database, scope):
            pass
