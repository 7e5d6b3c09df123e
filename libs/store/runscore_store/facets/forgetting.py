"""Forgets the names that only deleted sessions used."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from runscore_domain import facets
from runscore_domain.dimensions import Source, dimensions_of
from runscore_store.columns import listed
from runscore_store.database import Connection


class _Use(NamedTuple):
    """Where a facet's names come from. `recent` holds for every row written since the deletion began."""

    column: str
    rows: str
    recent: str


_RECENT_ROWS = 10_000
_RECENT_EVENTS = "id > (SELECT event FROM marks)"
_RECENT_SESSIONS = f"session_id IN (SELECT session_id FROM events WHERE org_id = $1 AND {_RECENT_EVENTS})"
_RECENT_EVALUATIONS = "position > (SELECT evaluation FROM marks)"
_SCORES = "scores JOIN evaluations ON position = evaluation"

_USES = {
    **{one.facet: _Use(one.name, "sessions", _RECENT_SESSIONS) for one in dimensions_of(Source.SESSION)},
    **{
        one.facet: _Use(one.name, "evaluations", _RECENT_EVALUATIONS)
        for one in dimensions_of(Source.EVALUATION)
    },
    # Last, because a session's environment is also one of its events'.
    **{column: _Use(column, "events", _RECENT_EVENTS) for column in facets.OF_EVENTS},
    facets.SCORE_KEY: _Use("key", _SCORES, _RECENT_EVALUATIONS),
    facets.CATEGORY_KEY: _Use(
        "key", "categories JOIN evaluations ON position = evaluation", _RECENT_EVALUATIONS
    ),
    facets.DEFAULTS_KEY: _Use(
        "key", f"{_SCORES} AND evaluator = 'default' AND strpos(key, '/') > 0", _RECENT_EVALUATIONS
    ),
}

Names = dict[str, list[str]]


@asynccontextmanager
async def names_of(
    connection: Connection, org_id: int, session_ids: list[str], committed_event: int
) -> AsyncIterator[None]:
    """Delete the sessions within this block."""
    last_evaluation = await connection.fetchval("SELECT coalesce(max(position), 0) FROM evaluations")
    marks = committed_event - _RECENT_ROWS, last_evaluation - _RECENT_ROWS
    names: Names = {}
    for kind, use in _USES.items():
        used = f"SELECT DISTINCT {use.column} FROM {use.rows} WHERE org_id = $1 AND session_id = ANY($2)"
        names[kind] = [
            name for (name,) in await connection.fetch(used, org_id, session_ids) if name is not None
        ]
    yield

    # Recent rows clear the common names quickly, so that only a rare one costs a scan.
    names = await _unused(connection, org_id, names, marks)
    names = await _unused(connection, org_id, names, None)
    if names:
        # A writer may have passed over a name that was still listed. Wait for all of them, and look again.
        await connection.execute("LOCK TABLE facets IN SHARE ROW EXCLUSIVE MODE")
        for kind, unused in (await _unused(connection, org_id, names, marks)).items():
            forget = "DELETE FROM facets WHERE org_id = $1 AND kind = $2 AND value = ANY($3)"
            await connection.execute(forget, org_id, kind, unused)


async def _unused(connection: Connection, org_id: int, names: Names, marks: tuple[int, int] | None) -> Names:
    found = {}
    for kind, candidates in names.items():
        column, rows, recent = _USES[kind]
        any_time = listed("ts" if rows == "events" else "started_at")
        query = f"""
            WITH marks (event, evaluation) AS (VALUES ($3::bigint, $4::bigint))
            SELECT unnest($2::text[]) COLLATE "C"
            EXCEPT SELECT {column} FROM {rows}
            WHERE org_id = $1 AND {column} = ANY($2) AND {recent if marks else any_time}
        """
        if candidates and (unused := await connection.fetch(query, org_id, candidates, *(marks or (0, 0)))):
            found[kind] = [name for (name,) in unused]
    return found
