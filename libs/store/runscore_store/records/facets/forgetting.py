"""Forgets the names that only deleted sessions used, without making any writer wait for the search.

1. A deletion puts its sessions' names in doubt, in its own transaction, so a crash loses none of them.
2. A writer that uses a name which is in doubt lifts the doubt.
3. The sweep waits for the writers that may not have seen the doubt, and then looks for each name among the rows. It
   forgets an unused name only if the same doubt is still on it.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from runscore_domain import facets
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.facets import usage
from runscore_store.records.facets.names import FacetName, name_digest

_NAMES_AT_ONCE = 5000
_WAIT_FOR_WRITERS_SECS = 2
_LOOK_FOR_WRITERS_EVERY_SECS = 0.01

# Each row is looked up by its key, and then changed by its place. Postgres cannot know how many names are in doubt,
# and would otherwise read all of them for each batch.
_LOCK = """
SELECT found.* FROM unnest($2::uuid[], $3::text[]) AS wanted (digest, kind), LATERAL (
    SELECT ctid, kind, value, doubt FROM facets WHERE (org_id, kind, digest) = ($1, wanted.kind, wanted.digest)
    FOR UPDATE
) AS found
"""
_DOUBT = "UPDATE facets SET doubt = gen_random_uuid() WHERE ctid = ANY($1)"
_KEEP = "UPDATE facets SET doubt = NULL WHERE ctid = ANY($1)"
_FORGET = "DELETE FROM facets WHERE ctid = ANY($1)"
_HOLDING = """
SELECT kind, value FROM facets
WHERE org_id = $1 AND EXISTS (SELECT FROM unnest($2::text[]) AS part WHERE strpos(value, part) > 0)
"""
_DROP_LIST = """
DELETE FROM facets WHERE org_id = $1 AND kind = $2 AND digest = ANY(array(
    SELECT digest FROM facets WHERE org_id = $1 AND kind = $2 ORDER BY digest FOR UPDATE
))
"""
_IN_DOUBT = (
    "SELECT kind, value, doubt FROM facets WHERE org_id = $1 AND doubt IS NOT NULL ORDER BY doubt LIMIT $2"
)
_ORGS_WITH_DOUBTS = """
SELECT id FROM orgs o, LATERAL (
    SELECT FROM facets WHERE org_id = o.id AND doubt IS NOT NULL ORDER BY doubt LIMIT 1
) AS first
"""
_WRITERS = """
SELECT array(
    SELECT virtualtransaction FROM pg_locks WHERE relation = 'facets'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
"""
_FORGET_GROUPS = """
DELETE FROM failure_groups WHERE org_id = $1 AND id IN (
    SELECT id FROM failure_groups WHERE org_id = $1 AND id = ANY($2) ORDER BY id FOR UPDATE
)
"""


async def doubt_names(connection: Connection, org_id: int, names: Iterable[FacetName]) -> None:
    """Call this last in the deletion's transaction, because the organisation's writers of these names wait for it."""
    await connection.execute(_DOUBT, [row["ctid"] for row in await _lock_names(connection, org_id, names)])


async def doubt_names_holding(connection: Connection, org_id: int, parts: list[str]) -> None:
    """This also reaches a name that a session had only for a time, such as a tag that a later event replaced."""
    rows = await connection.fetch(_HOLDING, org_id, parts)
    await doubt_names(connection, org_id, [(kind, value) for kind, value in rows])


async def load_orgs_with_names_in_doubt(database: Database) -> list[Scope]:
    return [Scope(org_id) for (org_id,) in await database.fetch(_ORGS_WITH_DOUBTS)]


async def sweep_name_batch(database: Database, scope: Scope) -> bool:
    """Returns whether more names may be ready for the sweep. Behind a stuck writer, it leaves them all for later."""
    org_id = scope.org_id
    doubts = {
        (kind, name): doubt for kind, name, doubt in await database.fetch(_IN_DOUBT, org_id, _NAMES_AT_ONCE)
    }
    if not (doubts and await _wait_for_present_writers(database)):
        return False

    names_by_kind: defaultdict[str, list[str]] = defaultdict(list)
    for kind, name in doubts:
        names_by_kind[kind].append(name)
    for kind in names_by_kind.pop(facets.OVERFLOWED, []):
        async with database.connection(Pace.SLOW, scope) as connection:
            await connection.execute(_DROP_LIST, org_id, kind)
        names_by_kind.pop(kind, None)
    async with database.transaction(Pace.SLOW, scope) as connection:
        await connection.execute(usage.NO_TABLE_SCANS)
        unused = set()
        for kind, names in names_by_kind.items():
            unused |= {
                (kind, name) for name in await usage.find_unused_names(connection, org_id, kind, names)
            }
        await _settle_doubts(connection, org_id, doubts, unused)
    return len(doubts) == _NAMES_AT_ONCE


async def _lock_names(connection: Connection, org_id: int, names: Iterable[FacetName]) -> list[Any]:
    """Returns the rows of the listed names. They are locked in the order in which writers lock them."""
    keys = sorted((name_digest(value), kind) for kind, value in names if value is not None)
    return await connection.fetch(_LOCK, org_id, *zip(*keys, strict=True)) if keys else []


async def _settle_doubts(
    connection: Connection, org_id: int, doubts: dict[tuple[str, str], UUID], unused: set[tuple[str, str]]
) -> None:
    forgotten, kept, group_ids = [], [], []
    for place, kind, name, doubt in await _lock_names(connection, org_id, doubts):
        if doubt != doubts.get((kind, name)):
            continue
        if (kind, name) in unused:
            forgotten.append(place)
            group_ids += [name] if kind == "failure" else []
        else:
            kept.append(place)
    await connection.execute(_FORGET, forgotten)
    await connection.execute(_KEEP, kept)
    await connection.execute(_FORGET_GROUPS, org_id, group_ids)


async def _wait_for_present_writers(database: Database) -> bool:
    """Returns whether the transactions that have recorded names by now have ended in time. It takes no lock."""
    give_up_at = time.monotonic() + _WAIT_FOR_WRITERS_SECS
    writers = set(await database.fetchval(_WRITERS))
    while writers and time.monotonic() < give_up_at:
        await asyncio.sleep(_LOOK_FOR_WRITERS_EVERY_SECS)
        writers.intersection_update(await database.fetchval(_WRITERS))
    return not writers
