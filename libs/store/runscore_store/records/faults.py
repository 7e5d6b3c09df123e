"""Each process says what is failing in it, again and again, so that the word of one that has died runs out."""

from collections.abc import Sequence
from uuid import UUID

from runscore_contracts.status import Fault
from runscore_store.database.connections import Database

EVERY_SECS = 5

_FRESH = f"seen_at > runscore_now() - interval '{3 * EVERY_SECS} seconds'"
_CLEAR = f"""
DELETE FROM faults WHERE (process, work, org_id) IN (
    SELECT process, work, org_id FROM faults WHERE process = $1 OR NOT {_FRESH} FOR UPDATE SKIP LOCKED
)
"""
_ADD = """
INSERT INTO faults (process, work, cause, fix, since, org_id)
VALUES ($1, $2, $3, $4, runscore_now() - make_interval(secs => $5), $6)
"""
_READ = f"""
SELECT DISTINCT ON (work, org_id) work, org_id, cause, fix,
    extract(epoch FROM runscore_now() - since) AS failing_for_secs
FROM faults WHERE {_FRESH} AND process <> $1 ORDER BY work, org_id, since
"""


async def replace_process_faults(database: Database, process: UUID, faults: Sequence[Fault]) -> None:
    async with database.transaction() as connection:
        await connection.execute(_CLEAR, process)
        rows = [(process, one.work, one.cause, one.fix, one.failing_for_secs, one.org_id) for one in faults]
        await connection.executemany(_ADD, rows)


async def load_faults_elsewhere(database: Database, process: UUID) -> list[Fault]:
    return [Fault(**row) for row in await database.fetch(_READ, process)]
