"""Reads from the sessions themselves the names that have no list: users, tasks, and tags that are too many."""

from sqlalchemy import text
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.queries.syntax import read_pair
from runscore_domain import facets
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.tables.columns import listed_predicate

_NEWEST_SESSIONS = 1000
_MATCHING_TAGS = 10_000

_OURS = f"FROM sessions WHERE org_id = :org_id AND {listed_predicate('started_at')}"
_DISTINCT_VALUES = f"SELECT DISTINCT {{column}} AS name {_OURS} AND {{column}} IS NOT NULL ORDER BY 1"
# This steps from one value to the next in the column's index, however many sessions each has.
_FIRST_VALUES = f"""
WITH RECURSIVE found AS (
    SELECT min({{column}}) AS name {_OURS}
    UNION ALL SELECT (SELECT min({{column}}) {_OURS} AND {{column}} > name) FROM found WHERE name IS NOT NULL
) SELECT name FROM found WHERE name IS NOT NULL LIMIT :most
"""
_TAGS = (
    "SELECT substr(trait, 5) AS name FROM ({sessions}) AS s, unnest(traits) AS trait WHERE trait ^@ 'tag:'"
)
_EVERY_TAG = _TAGS.format(sessions=f"SELECT traits {_OURS}")
_NEWEST_TAGS = _TAGS.format(
    sessions=f"SELECT traits {_OURS} ORDER BY started_at DESC LIMIT {_NEWEST_SESSIONS}"
)
_MATCHING = "SELECT name FROM ({names} OFFSET 0) AS names WHERE name ~ :pattern LIMIT :most"


async def load_names_from_sessions(
    session: AsyncSession, scope: Scope, kind: str, limit: int | None
) -> list[str]:
    """Returns the first `limit` names in order, or all of them."""
    if kind in facets.NEVER_LISTED:
        values = _FIRST_VALUES if limit else _DISTINCT_VALUES
        return await _fetch_names(session, scope, values.format(column=kind), most=limit)
    tags = await _fetch_names(session, scope, f"SELECT DISTINCT name FROM ({_EVERY_TAG}) AS tags")
    return _names_in_tags(kind, tags)[:limit]


async def find_some_names_in_sessions(
    session: AsyncSession, scope: Scope, kind: str, most: int, pattern: str | None
) -> list[str]:
    """Returns up to `most` names that match the pattern. With no pattern, tags come from the newest sessions only."""
    if kind in facets.NEVER_LISTED:
        matching = _MATCHING.format(names=_DISTINCT_VALUES) if pattern else _FIRST_VALUES
        return await _fetch_names(session, scope, matching.format(column=kind), most=most, pattern=pattern)
    some = _MATCHING.format(names=_EVERY_TAG) if pattern else _NEWEST_TAGS
    # The commonest come first, so that a tag such as `plan:pro` is not crowded out by the ids of requests.
    commonest = (
        f"SELECT name FROM ({some}) AS tags GROUP BY name ORDER BY count(*) DESC, name LIMIT {_MATCHING_TAGS}"
    )
    tags = await _fetch_names(session, scope, commonest, most=_MATCHING_TAGS, pattern=pattern)
    names = tags if kind == "tag" else [read_pair(tag)[0] for tag in tags]
    return sorted(list(dict.fromkeys(names))[:most])


def _names_in_tags(kind: str, tags: list[str]) -> list[str]:
    return sorted(tags if kind == "tag" else {read_pair(tag)[0] for tag in tags})


async def _fetch_names(session: AsyncSession, scope: Scope, query: str, **values: object) -> list[str]:
    rows = await fetch_rows(session, text(query).params(org_id=scope.org_id, **values))
    return [name for (name,) in rows]
