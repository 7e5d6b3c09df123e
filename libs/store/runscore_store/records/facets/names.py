"""Records and lists the names in use."""

import hashlib
from collections.abc import Iterable, Sequence

from sqlalchemy import exists, true
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import Source, dimensions_from, trait_values
from runscore_contracts.queries.syntax import read_pair
from runscore_domain import facets, phrases
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope
from runscore_store.tables.facets import FacetRow

_NOTE = """
INSERT INTO facets (org_id, kind, digest, value)
SELECT $1, * FROM unnest($2::text[], $3::uuid[], $4::text[]) AS names (kind, digest, value) ORDER BY digest, kind
ON CONFLICT DO NOTHING
"""


async def record_facet_names(
    connection: Connection, org_id: int, names: Iterable[tuple[str, str | None]]
) -> None:
    """Each name is a pair of a facet and a value."""
    rows = [
        (kind, hashlib.blake2b(value.encode(), digest_size=16).hexdigest(), value)
        for kind, value in set(names)
        if value is not None
    ]
    if rows:
        await connection.execute(_NOTE, org_id, *zip(*rows, strict=True))


def session_facet_names(sessions: Sequence[SessionFacts]) -> list[tuple[str, str | None]]:
    """Returns the facets and values that come from the sessions and not from their events' columns."""
    found = [
        (one.facet, getattr(facts, one.name)) for one in dimensions_from(Source.SESSION) for facts in sessions
    ]
    traits = {one for facts in sessions for one in facts.traits}
    found += [(name, value) for name in facets.TRAIT_FACETS for value in trait_values(traits, name)]
    return found + [(facets.TAG_KEY, read_pair(pair)[0]) for pair in trait_values(traits, "tag")]


async def load_names(session: AsyncSession, scope: Scope, kind: str, limit: int | None = None) -> list[str]:
    """Returns the names of one kind, in order."""
    wanted = select(FacetRow.value).where(FacetRow.org_id == scope.org_id, FacetRow.kind == kind)
    return list(await session.exec(wanted.order_by(col(FacetRow.value)).limit(limit)))


async def has_any_name(session: AsyncSession, scope: Scope, kind: str) -> bool:
    any_name = exists().where(col(FacetRow.org_id) == scope.org_id, col(FacetRow.kind) == kind)
    return bool(await session.scalar(select(any_name)))


async def list_names(database: Database, scope: Scope, kind: str, limit: int | None = None) -> list[str]:
    async with database.snapshot(scope) as session:
        return await load_names(session, scope, kind, limit)


async def find_some_names(
    database: Database, scope: Scope, kind: str, most: int, holding: str = ""
) -> list[str]:
    """Returns any `most` of the names, sorted. There may be too many names to sort them all first."""
    wanted = select(FacetRow.value).where(FacetRow.org_id == scope.org_id, FacetRow.kind == kind)
    matching = col(FacetRow.value).regexp_match(phrases.phrase_regexes(holding)[0]) if holding else true()
    return sorted(await database.read_all(scope, wanted.where(matching).limit(most)))
