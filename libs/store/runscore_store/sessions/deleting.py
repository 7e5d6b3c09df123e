"""Removes sessions whole: their events, job, evaluations and scores, and the names that only they used."""

from datetime import datetime
from typing import NamedTuple

from runscore_store.database import Connection, Database
from runscore_store.events.committed import settled_event_id
from runscore_store.facets.names import Facet
from runscore_store.jobs.queueing import UnknownSessionError, lock_session

_PRUNE_BATCH = 500
_PRUNABLE = """
FROM sessions s WHERE started_at < $1 AND last_event_at < $1 AND NOT end_waiting
    AND NOT EXISTS (SELECT FROM jobs j WHERE j.session_id = s.session_id)
"""


class _Source(NamedTuple):
    """Where a facet's names come from. `recent` holds for every row written since the deletion began."""

    column: str
    rows: str
    recent: str


_RECENT_EVENTS = "id > (SELECT event FROM marks)"
_RECENT_SESSIONS = f"session_id IN (SELECT session_id FROM events WHERE {_RECENT_EVENTS})"
_RECENT_EVALUATIONS = "position > (SELECT evaluation FROM marks)"
_SCORES = "scores JOIN evaluations ON position = evaluation"
_ELSEWHERE = {
    Facet.RELEASE: _Source("release", "sessions", _RECENT_SESSIONS),
    Facet.SESSION_AGENT: _Source("agent_id", "sessions", _RECENT_SESSIONS),
    Facet.EVALUATOR_VERSION: _Source("evaluator_version", "evaluations", _RECENT_EVALUATIONS),
    Facet.SCORE_KEY: _Source("key", _SCORES, _RECENT_EVALUATIONS),
    Facet.UNBOUNDED_SCORE_KEY: _Source(
        "key", f"{_SCORES} AND value NOT BETWEEN 0 AND 1", _RECENT_EVALUATIONS
    ),
}
_SOURCES = {facet: _ELSEWHERE.get(facet, _Source(facet, "events", _RECENT_EVENTS)) for facet in Facet}
_RECENT_ROWS = 10_000


async def delete_session(database: Database, session_id: str) -> None:
    """A job in flight goes too, and its result is then refused."""
    settled = await settled_event_id(database)
    async with database.transaction() as connection:
        if not await lock_session(connection, session_id):
            raise UnknownSessionError
        await _delete(connection, [session_id], settled)


async def prune_some(database: Database, before: datetime) -> int:
    """One batch at a time, so that no transaction is long and an interruption loses nothing."""
    settled = await settled_event_id(database)
    async with database.transaction() as connection:
        rows = await connection.fetch(
            f"SELECT session_id {_PRUNABLE} LIMIT $2 FOR UPDATE SKIP LOCKED", before, _PRUNE_BATCH
        )
        await _delete(connection, [row[0] for row in rows], settled)
    return len(rows)


async def count_prunable(database: Database, before: datetime, most: int | None) -> int:
    async with database.connection() as connection:
        count: int = await connection.fetchval(
            f"SELECT count(*) FROM (SELECT {_PRUNABLE} LIMIT $2) AS few", before, most
        )
    return count


async def _delete(connection: Connection, session_ids: list[str], settled_event: int) -> None:
    last_evaluation = await connection.fetchval("SELECT coalesce(max(position), 0) FROM evaluations")
    marks = settled_event - _RECENT_ROWS, last_evaluation - _RECENT_ROWS
    names: dict[Facet, list[str]] = {}
    for facet, source in _SOURCES.items():
        used = f"SELECT DISTINCT {source.column} FROM {source.rows} WHERE session_id = ANY($1)"
        names[facet] = [name for (name,) in await connection.fetch(used, session_ids) if name is not None]
    await connection.execute("DELETE FROM events WHERE session_id = ANY($1)", session_ids)
    await connection.execute("DELETE FROM sessions WHERE session_id = ANY($1)", session_ids)

    # Recent rows clear the common names quickly, so that only a rare one costs a scan.
    names = await _unused(connection, await _unused(connection, names, marks), None)
    if names:
        # A writer may have passed over a name that was still listed. Wait for all of them, and look again.
        await connection.execute("LOCK TABLE facets IN SHARE ROW EXCLUSIVE MODE")
        for facet, unused in (await _unused(connection, names, marks)).items():
            await connection.execute("DELETE FROM facets WHERE kind = $1 AND value = ANY($2)", facet, unused)


async def _unused(
    connection: Connection, names: dict[Facet, list[str]], marks: tuple[int, int] | None
) -> dict[Facet, list[str]]:
    found = {}
    for facet, candidates in names.items():
        column, rows, recent = _SOURCES[facet]
        query = f"""
            WITH marks (event, evaluation) AS (VALUES ($2::bigint, $3::bigint))
            SELECT unnest($1::text[]) COLLATE "C"
            EXCEPT SELECT {column} FROM {rows} WHERE {column} = ANY($1) AND {recent if marks else "true"}
        """
        if candidates and (unused := await connection.fetch(query, candidates, *(marks or (0, 0)))):
            found[facet] = [name for (name,) in unused]
    return found
