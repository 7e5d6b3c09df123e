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
from runscore_store.records.facets import unlisted
from runscore_store.tables.facets import FacetRow

FacetName = tuple[str, str | None]
"""A facet and one of its values."""

# A name that is listed and not in doubt is passed over, so that writers do not queue for a common one.
_RECORD = f"""
INSERT INTO facets (org_id, kind, digest, value)
SELECT $1, * FROM unnest($2::text[], $3::uuid[], $4::text[]) AS used (kind, digest, value)
WHERE kind <> ALL(array(SELECT value FROM facets WHERE org_id = $1 AND kind = '{facets.OVERFLOWED}'))
  AND (SELECT doubt IS NULL FROM facets WHERE (org_id, kind, digest) = ($1, used.kind, used.digest)) IS NOT TRUE
ORDER BY digest, kind
ON CONFLICT (org_id, kind, digest) DO UPDATE SET doubt = NULL
RETURNING kind
"""
# The new row is in doubt, which has the sweep drop the list that overflowed.
_MARK_IF_OVERFLOWED = f"""
INSERT INTO facets (org_id, kind, digest, value, doubt)
SELECT $1, '{facets.OVERFLOWED}', $2, $3, gen_random_uuid()
WHERE EXISTS (SELECT FROM facets WHERE org_id = $1 AND kind = $3 OFFSET $4)
ON CONFLICT DO NOTHING
"""


def name_digest(value: str) -> str:
    return hashlib.blake2b(value.encode(), digest_size=16).hexdigest()


async def record_facet_names(connection: Connection, org_id: int, names: Iterable[FacetName]) -> None:
    """Call this once in the transaction that writes the names, and before its failure groups are written."""
    rows = [(kind, name_digest(value), value) for kind, value in set(names) if value is not None]
    added = await connection.fetch(_RECORD, org_id, *zip(*rows, strict=True)) if rows else []
    for kind in sorted({kind for (kind,) in added}.intersection(facets.MAY_OVERFLOW)):
        await connection.execute(_MARK_IF_OVERFLOWED, org_id, name_digest(kind), kind, facets.LONGEST_LIST)


def session_facet_names(sessions: Sequence[SessionFacts]) -> list[FacetName]:
    """Returns the listed names that come from the sessions and not from their events' columns."""
    listed = [one for one in dimensions_from(Source.SESSION) if one.facet not in facets.NEVER_LISTED]
    found = [(one.facet, getattr(facts, one.name)) for one in listed for facts in sessions]
    return found + trait_facet_names({one for facts in sessions for one in facts.traits})


def trait_facet_names(traits: set[str]) -> list[FacetName]:
    found: list[FacetName] = [(facets.TAG_KEY, read_pair(pair)[0]) for pair in trait_values(traits, "tag")]
    return found + [(name, value) for name in facets.TRAIT_FACETS for value in trait_values(traits, name)]


async def load_names(session: AsyncSession, scope: Scope, kind: str, limit: int | None = None) -> list[str]:
    """Returns the names of one kind, in order."""
    if await _is_unlisted(session, scope, kind):
        return await unlisted.load_names_from_sessions(session, scope, kind, limit)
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
    pattern = phrases.phrase_regexes(holding)[0] if holding else None
    async with database.snapshot(scope) as session:
        if await _is_unlisted(session, scope, kind):
            return await unlisted.find_some_names_in_sessions(session, scope, kind, most, pattern)
        wanted = select(FacetRow.value).where(FacetRow.org_id == scope.org_id, FacetRow.kind == kind)
        matching = col(FacetRow.value).regexp_match(pattern) if pattern else true()
        return sorted(await session.exec(wanted.where(matching).limit(most)))


async def _is_unlisted(session: AsyncSession, scope: Scope, kind: str) -> bool:
    if kind in facets.MAY_OVERFLOW:
        return kind in await load_names(session, scope, facets.OVERFLOWED)
    return kind in facets.NEVER_LISTED
