"""Forgets the names that only deleted sessions used."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from runscore_contracts.dimensions import Source, dimensions_from, trait_values
from runscore_contracts.queries.syntax import values_by_key, write_pair
from runscore_domain import facets
from runscore_domain.profiles import OTHER_NAME
from runscore_store.database.connections import Connection
from runscore_store.tables.columns import INDEXED_CHARACTERS, listed_predicate
from runscore_store.tables.sessions import NO_PROFILE


class _FacetSource(NamedTuple):
    """Says where a facet's names come from. `recent` holds for every row written since the deletion began."""

    column: str
    rows: str
    recent: str


_RECENT_ROWS = 10_000
_RECENT_EVENTS = "id > (SELECT event FROM marks)"
_RECENT_SESSIONS = f"""session_id = ANY(array(
    SELECT DISTINCT session_id FROM events WHERE org_id = $1 AND {_RECENT_EVENTS}
))"""
_RECENT_EVALUATIONS = "position > (SELECT evaluation FROM marks)"
_SCORES = "scores JOIN evaluations ON position = evaluation"

_START = f"left({{}}, {INDEXED_CHARACTERS})"
_BY_THE_INDEX_OF_KEYS = (
    f"{_START.format('key')} = ANY(array(SELECT {_START.format('name')} FROM unnest($2) name))"
)

_CATEGORIES = "categories JOIN evaluations ON position = evaluation"
_DEFAULTS_SCORES = f"{_SCORES} AND evaluator = 'default' AND strpos(key, '/') > 0"


def _dimension_sources(source: Source, rows: str, recent: str) -> dict[str, _FacetSource]:
    return {one.facet: _FacetSource(one.name, rows, recent) for one in dimensions_from(source)}


_SOURCES = {
    **_dimension_sources(Source.SESSION, "sessions", _RECENT_SESSIONS),
    **_dimension_sources(Source.EVALUATION, "evaluations", _RECENT_EVALUATIONS),
    # The events' facets come last and so win, because a session's environment is also that of one of its events.
    **{column: _FacetSource(column, "events", _RECENT_EVENTS) for column in facets.EVENT_FACETS},
    facets.SCORE_KEY: _FacetSource("key", _SCORES, _RECENT_EVALUATIONS),
    facets.CATEGORY_KEY: _FacetSource("key", _CATEGORIES, _RECENT_EVALUATIONS),
    facets.DEFAULTS_KEY: _FacetSource("key", _DEFAULTS_SCORES, _RECENT_EVALUATIONS),
}

_TRAITS = "SELECT DISTINCT unnest(traits) FROM sessions WHERE org_id = $1 AND session_id = ANY($2)"
_UNUSED_TRAITS = 'SELECT unnest($2::text[]) COLLATE "C" EXCEPT SELECT unnest(traits) FROM ({}) AS using_them'
# The newest and oldest sessions are tried first. Pruning starts at the oldest, where a retired name is still used.
_AT_BOTH_ENDS = " UNION ALL ".join(
    f"(SELECT {{0}} FROM sessions WHERE org_id = $1 AND {listed_predicate('started_at')}"
    f" ORDER BY started_at {end} LIMIT 500)"
    for end in ("DESC", "ASC")
)
_IN_SESSIONS_AT_BOTH_ENDS = f"session_id = ANY(array({_AT_BOTH_ENDS.format('session_id')}))"
_IN_SESSIONS_THAT_MAY = f"""session_id = ANY(array(
    SELECT session_id FROM sessions WHERE org_id = $1 AND traits && array(
        SELECT kind || ':' || name FROM unnest(ARRAY['model', 'tool', '{OTHER_NAME}']) kind, unnest($2) name
    ) COLLATE "C"
    UNION ALL SELECT session_id FROM sessions WHERE org_id = $1 AND {NO_PROFILE}
))"""
_AMONG_ALL = "SELECT traits FROM sessions WHERE org_id = $1 AND traits && $2"
_FORGET = "DELETE FROM facets WHERE org_id = $1 AND kind = $2 AND value = ANY($3)"
_FORGET_TAG_KEYS = """
DELETE FROM facets USING unnest($3::text[], $4::text[]) AS gone (key, start) WHERE org_id = $1 AND kind = $2
AND value = gone.key
AND NOT EXISTS (SELECT FROM facets WHERE org_id = $1 AND kind = 'tag' AND starts_with(value, start))
"""
# This lock waits for all writers before a second look, because a writer may have skipped a name that was listed.
_WAIT_FOR_WRITERS = "LOCK TABLE failure_groups, facets IN SHARE ROW EXCLUSIVE MODE"

Names = dict[str, list[str]]


@asynccontextmanager
async def forgetting_unused_names(
    connection: Connection, org_id: int, session_ids: list[str], committed_event: int
) -> AsyncIterator[None]:
    """Delete the sessions within this block."""
    # Table scans are off, because Postgres cannot tell how rare the names are and would scan for each batch.
    await connection.execute("SET LOCAL enable_seqscan = off")
    last_evaluation = await connection.fetchval("SELECT coalesce(max(position), 0) FROM evaluations")
    marks = committed_event - _RECENT_ROWS, last_evaluation - _RECENT_ROWS
    names: Names = {}
    for kind, use in _SOURCES.items():
        used = f"SELECT DISTINCT {use.column} FROM {use.rows} WHERE org_id = $1 AND session_id = ANY($2)"
        rows = await connection.fetch(used, org_id, session_ids)
        names[kind] = [name for (name,) in rows if name is not None]
    traits = [one for (one,) in await connection.fetch(_TRAITS, org_id, session_ids)]
    yield

    await _forget_unused_traits(connection, org_id, traits)
    # Recent rows clear the common names quickly, so that only a rare one is looked for everywhere.
    names = await _find_unused_names(connection, org_id, names, marks)
    names = await _find_unused_names(connection, org_id, names, marks, _IN_SESSIONS_AT_BOTH_ENDS)
    names = await _find_unused_names(connection, org_id, names, None)
    if names:
        await connection.execute(_WAIT_FOR_WRITERS)
        for kind, unused in (await _find_unused_names(connection, org_id, names, marks)).items():
            await connection.execute(_FORGET, org_id, kind, unused)


async def _forget_unused_traits(connection: Connection, org_id: int, traits: list[str]) -> None:
    async def find_unused_traits(some: list[str], among: str) -> list[str]:
        rows = await connection.fetch(_UNUSED_TRAITS.format(among), org_id, some) if some else []
        return [name for (name,) in rows]

    listed_ones = [one for one in traits if one.partition(":")[0] in facets.TRAIT_FACETS]
    rare = await find_unused_traits(listed_ones, _AT_BOTH_ENDS.format("traits"))
    if not (traits := await find_unused_traits(rare, _AMONG_ALL)):
        return
    await connection.execute(_WAIT_FOR_WRITERS)
    traits = await find_unused_traits(traits, _AMONG_ALL)
    for name in facets.TRAIT_FACETS:
        await connection.execute(_FORGET, org_id, name, trait_values(traits, name))
    keys = list(values_by_key(trait_values(traits, "tag")))
    starts = [write_pair(key, "") for key in keys]
    await connection.execute(_FORGET_TAG_KEYS, org_id, facets.TAG_KEY, keys, starts)
    forget_groups = "DELETE FROM failure_groups WHERE org_id = $1 AND id = ANY($2)"
    await connection.execute(forget_groups, org_id, trait_values(traits, "failure"))


async def _find_unused_names(
    connection: Connection, org_id: int, names: Names, marks: tuple[int, int] | None, among: str = ""
) -> Names:
    found = {}
    for kind, candidates in names.items():
        column, rows, recent = _SOURCES[kind]
        any_time = listed_predicate("ts" if rows == "events" else "started_at")
        if kind in facets.WITHOUT_AN_INDEX:
            any_time = _IN_SESSIONS_THAT_MAY
        elif rows.startswith(_SCORES):
            any_time = _BY_THE_INDEX_OF_KEYS
        query = f"""
            WITH marks (event, evaluation) AS (VALUES ($3::bigint, $4::bigint))
            SELECT unnest($2::text[]) COLLATE "C"
            EXCEPT SELECT {column} FROM {rows}
            WHERE org_id = $1 AND {column} = ANY($2) AND {among or (recent if marks else any_time)}
        """
        if candidates and (unused := await connection.fetch(query, org_id, candidates, *(marks or (0, 0)))):
            found[kind] = [name for (name,) in unused]
    return found
