"""Finds which names some sessions use, and which names no session uses any more."""

from collections.abc import Iterable
from typing import NamedTuple

from runscore_contracts.dimensions import Source, dimensions_from, write_trait
from runscore_contracts.queries.syntax import write_pair
from runscore_domain import facets
from runscore_domain.profiles import OTHER_NAME
from runscore_store.database.connections import Connection
from runscore_store.records.facets.names import FacetName, trait_facet_names
from runscore_store.tables.columns import INDEXED_CHARACTERS, listed_predicate
from runscore_store.tables.sessions import NO_PROFILE, SET_ASIDE


class _FacetSource(NamedTuple):
    """Says where a facet's names come from. `indexed` lets an index find all the rows that have the names in $2."""

    column: str
    rows: str
    indexed: str = listed_predicate("started_at")


# Table scans are off, because Postgres cannot tell how rare a name is.
NO_TABLE_SCANS = "SET LOCAL enable_seqscan = off"

_SESSIONS_AT_EACH_END = 500
_OURS = f"FROM sessions WHERE org_id = $1 AND {listed_predicate('started_at')}"
# Pruning starts at the oldest sessions, so a retired name is found among those and a current one among the newest.
_AT_BOTH_ENDS = " UNION ALL ".join(
    f"(SELECT {{0}} {_OURS} ORDER BY started_at {end} LIMIT $3)" for end in ("DESC", "ASC")
)
# `OFFSET 0` leaves Postgres only the index of traits. Any other way compares each session with each name.
_WITH_ANY_TRAIT = """
SELECT {0} FROM (SELECT org_id, {0} FROM sessions WHERE traits && {1} OFFSET 0) AS s WHERE org_id = $1
"""
_TRAITS_FOR_NAMES = f"""array(
    SELECT kind || ':' || name FROM unnest(ARRAY['model', 'tool', '{OTHER_NAME}']) kind, unnest($2) name
) COLLATE "C"
"""
_BY_TRAITS = f"""session_id = ANY(array(
    {_WITH_ANY_TRAIT.format("session_id", _TRAITS_FOR_NAMES)}
    UNION ALL SELECT session_id FROM sessions WHERE org_id = $1 AND {NO_PROFILE}
    UNION ALL SELECT session_id FROM sessions WHERE org_id = $1 AND {SET_ASIDE}
))"""
_START = f"left({{}}, {INDEXED_CHARACTERS})"
_BY_KEY = f"{_START.format('key')} = ANY(array(SELECT {_START.format('name')} FROM unnest($2) name))"
_SCORES = "scores JOIN evaluations ON position = evaluation"

_SOURCES = {
    **{
        one.facet: _FacetSource(one.name, rows)
        for source, rows in ((Source.SESSION, "sessions"), (Source.EVALUATION, "evaluations"))
        for one in dimensions_from(source)
        if one.facet not in facets.NEVER_LISTED
    },
    # The events' facets come last and so win, because a session's environment is also that of one of its events.
    **{name: _FacetSource(name, "events", listed_predicate("ts")) for name in facets.EVENT_FACETS},
    **{name: _FacetSource(name, "events", _BY_TRAITS) for name in facets.WITHOUT_AN_INDEX},
    facets.SCORE_KEY: _FacetSource("key", _SCORES, _BY_KEY),
    facets.CATEGORY_KEY: _FacetSource("key", "categories JOIN evaluations ON position = evaluation"),
    facets.DEFAULTS_KEY: _FacetSource(
        "key", f"{_SCORES} AND evaluator = 'default' AND strpos(key, '/') > 0", _BY_KEY
    ),
}

_TRAITS = "SELECT DISTINCT unnest(traits) FROM sessions WHERE org_id = $1 AND session_id = ANY($2)"
_UNUSED = 'SELECT unnest($2::text[]) COLLATE "C" EXCEPT {}'
_UNUSED_TRAITS = _UNUSED.format("SELECT unnest(traits) FROM ({}) AS using_them")
# A tag's key has no index, so a rare key costs one reading of the organisation's sessions. The pattern takes a tag up
# to its value, as `write_pair` writes it.
_UNUSED_TAG_KEYS = _UNUSED.format(r"""
SELECT substring(trait FROM '^(tag:(?:"(?:[^"\\]|\\.)*"|[^":][^:]*):)')
FROM (SELECT DISTINCT unnest(traits) AS trait FROM ({}) AS using_them) AS traits WHERE trait ^@ 'tag:'
""")


async def load_names_used_by(connection: Connection, org_id: int, session_ids: list[str]) -> set[FacetName]:
    traits = {trait for (trait,) in await connection.fetch(_TRAITS, org_id, session_ids)}
    used = set(trait_facet_names(traits))
    for kind, (column, rows, _) in _SOURCES.items():
        query = f"SELECT DISTINCT {column} FROM {rows} WHERE org_id = $1 AND session_id = ANY($2)"
        used.update((kind, name) for (name,) in await connection.fetch(query, org_id, session_ids))
    return used


async def find_unused_names(connection: Connection, org_id: int, kind: str, names: list[str]) -> list[str]:
    """The sessions at both ends clear the common names quickly, so that only a rare one is looked for everywhere."""
    searches: Iterable[str]
    if kind == facets.TAG_KEY:
        stored = [write_trait("tag", write_pair(key, "")) for key in names]
        searches = map(_UNUSED_TAG_KEYS.format, (_AT_BOTH_ENDS.format("traits"), f"SELECT traits {_OURS}"))
    elif kind in facets.TRAIT_FACETS:
        stored = [write_trait(kind, name) for name in names]
        among = _AT_BOTH_ENDS.format("traits"), _WITH_ANY_TRAIT.format("traits", "$2")
        searches = map(_UNUSED_TRAITS.format, among)
    else:
        stored, (column, rows, indexed) = names, _SOURCES[kind]
        search = _UNUSED.format(f"SELECT {column} FROM {rows} WHERE org_id = $1 AND {column} = ANY($2) AND ")
        searches = f"{search} session_id = ANY(array({_AT_BOTH_ENDS.format('session_id')}))", search + indexed

    at_both_ends, everywhere = searches
    rare = await connection.fetch(at_both_ends, org_id, stored, _SESSIONS_AT_EACH_END)
    unused = await connection.fetch(everywhere, org_id, [value for (value,) in rare]) if rare else []
    name_by_stored_value = dict(zip(stored, names, strict=True))
    return [name_by_stored_value[value] for (value,) in unused]
