"""How far backfills have come."""

import json
from uuid import UUID

from runscore_contracts.backfills import Backfill
from runscore_domain.errors import NotFoundError
from runscore_store.database import Database
from runscore_store.scope import Scope

_READ = """
SELECT id, status, filters::text, total, created_at,
       started - (SELECT count(*) FROM jobs WHERE backfill_id = b.id) AS finished,
       (SELECT count(*) FROM evaluations WHERE backfill_id = b.id AND status <> 'done') AS failed
FROM backfills b WHERE org_id = $1 AND ($2::uuid IS NULL OR id = $2)
ORDER BY status <> 'running', created_at DESC LIMIT 50
"""


async def latest(database: Database, scope: Scope, only: UUID | None = None) -> list[Backfill]:
    async with database.connection() as connection:
        rows = await connection.fetch(_READ, scope.org_id, only)
    return [Backfill(**{**row, "filters": json.loads(row["filters"])}) for row in rows]


async def get(database: Database, scope: Scope, backfill_id: UUID) -> Backfill:
    if found := await latest(database, scope, backfill_id):
        return found[0]
    raise NotFoundError("no backfill has that id")
