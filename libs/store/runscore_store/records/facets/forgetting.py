"""Forgets the names that only deleted sessions used, without making any writer wait for the search.

1. A deletion puts its sessions' names in doubt, in its own transaction, so a crash loses none of them.
2. A writer that uses a name which is in doubt lifts the doubt.
3. The sweep waits for the writers that may not have seen the doubt, and then looks for each name among the rows. It
   forgets an unused name only if the same doubt is still on it.
"""

import asyncio
import time
from collections import defaultdict
from uuid import UUID

from runscore_domain import facets
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records.facets import usage
from runscore_store.records.facets.names import FacetName, name_digest

_NAMES_AT_ONCE = 5000
_WAIT_FOR_WRITERS_SECS = 2
_LOOK_FOR_WRITERS_EVERY_SECS = 0.01

# Rows are locked in the order in which writers lock them.
_LOCKED = """(org_id, kind, digest) IN (
    SELECT org_id, kind, digest FROM facets WHERE org_id = $1 AND {} ORDER BY digest, kind FOR UPDATE
)"""
_DOUBT = f"UPDATE facets SET doubt = gen_random_uuid() WHERE {_LOCKED}"
_DOUBT_THESE = _DOUBT.format("(kind, digest) IN (SELECT * FROM unnest($2::text[], $3::uuid[]))")
_DOUBT_THOSE_HOLDING = _DOUBT.format(
    "EXISTS (SELECT FROM unnest($2::text[]) AS part WHERE strpos(value, part) > 0)"
)
_IN_DOUBT = "SELECT kind, value, doubt FROM facets WHERE org_id = $1 AND doubt IS NOT NULL LIMIT $2"
_WRITERS = """
SELECT array(
    SELECT virtualtransaction FROM pg_locks WHERE relation = 'facets'::regclass AND mode = 'RowExclusiveLock'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
"""
_LOCK_THOSE_STILL_IN_DOUBT = (
    "SELECT FROM facets WHERE org_id = $1 AND doubt = ANY($2) ORDER BY digest, kind FOR UPDATE"
)
_FORGET = "DELETE FROM facets WHERE org_id = $1 AND doubt = ANY($2) RETURNING kind, value"
_KEEP = "UPDATE facets SET doubt = NULL WHERE org_id = $1 AND doubt = ANY($2)"
_FORGET_GROUPS = """
DELETE FROM failure_groups WHERE org_id = $1 AND id IN (
    SELECT id FROM failure_groups WHERE org_id = $1 AND id = ANY($2) ORDER BY id FOR UPDATE
)
"""
_DROP_LIST = f"DELETE FROM facets WHERE {_LOCKED.format('kind = $2')}"


async def doubt_names(connection: Connection, org_id: int, names: set[FacetName]) -> None:
    """Call this last in the deletion's transaction, because the organisation's writers of these names wait for it."""
    if keys := [(kind, name_digest(value)) for kind, value in names if value is not None]:
        await connection.execute(_DOUBT_THESE, org_id, *zip(*keys, strict=True))


async def doubt_names_holding(connection: Connection, org_id: int, parts: list[str]) -> None:
    """This also reaches a name that a session had only for a time, such as a tag that a later event replaced."""
    await connection.execute(_DOUBT_THOSE_HOLDING, org_id, parts)


async def load_orgs_with_names_in_doubt(database: Database) -> list[Scope]:
    rows = await database.fetch("SELECT DISTINCT org_id FROM facets WHERE doubt IS NOT NULL")
    return [Scope(org_id) for (org_id,) in rows]


async def sweep_name_batch(database: Database, scope: Scope) -> bool:
    """Returns whether more names may be ready for the sweep. Behind a stuck writer, it leaves them all for later."""
    org_id = scope.org_id
    doubts: defaultdict[str, dict[str, UUID]] = defaultdict(dict)
    in_doubt = await database.fetch(_IN_DOUBT, org_id, _NAMES_AT_ONCE)
    for kind, name, doubt in in_doubt:
        doubts[kind][name] = doubt
    if not (in_doubt and await _wait_for_present_writers(database)):
        return False

    unused: list[UUID] = []
    for kind in doubts.pop(facets.OVERFLOWED, {}):
        async with database.connection(Pace.SLOW, scope) as connection:
            await connection.execute(_DROP_LIST, org_id, kind)
        doubts.pop(kind, None)
    async with database.transaction(Pace.SLOW, scope) as connection:
        await connection.execute(usage.NO_TABLE_SCANS)
        for kind, doubt_by_name in doubts.items():
            names = await usage.find_unused_names(connection, org_id, kind, list(doubt_by_name))
            unused += [doubt_by_name[name] for name in names]
        await _settle_doubts(connection, org_id, [row["doubt"] for row in in_doubt], unused)
    return len(in_doubt) == _NAMES_AT_ONCE


async def _settle_doubts(
    connection: Connection, org_id: int, looked_at: list[UUID], unused: list[UUID]
) -> None:
    await connection.execute(_LOCK_THOSE_STILL_IN_DOUBT, org_id, looked_at)
    forgotten = await connection.fetch(_FORGET, org_id, unused)
    await connection.execute(_KEEP, org_id, looked_at)
    if group_ids := [name for kind, name in forgotten if kind == "failure"]:
        await connection.execute(_FORGET_GROUPS, org_id, group_ids)


async def _wait_for_present_writers(database: Database) -> bool:
    """Returns whether the transactions that have recorded names by now have ended in time. It takes no lock."""
    give_up_at = time.monotonic() + _WAIT_FOR_WRITERS_SECS
    writers = set(await database.fetchval(_WRITERS))
    while writers and time.monotonic() < give_up_at:
        await asyncio.sleep(_LOOK_FOR_WRITERS_EVERY_SECS)
        writers.intersection_update(await database.fetchval(_WRITERS))
    return not writers
