"""Keeps Postgres's statistics of the busy tables fresh.

By itself it waits a minute, and for a tenth of a table to change. Until then it takes an import, a new organisation
or today's runs for a row or two, and joins them in a way that costs the square of their number.
"""

from runscore_store.database.connections import Database, Pace

_TABLES = ["sessions", "events", "coverage", "evaluations", "scores", "categories", "labels"]
_ENOUGH_CHANGES = 1000

# Only a table's owner may gather its statistics.
_STALE = """
SELECT relname FROM pg_class WHERE oid = ANY($1::text[]::regclass[]) AND pg_stat_get_mod_since_analyze(oid) >= $2
AND pg_has_role(relowner, 'USAGE')
AND NOT coalesce(reloptions && '{autovacuum_enabled=off,autovacuum_enabled=false}', false)
"""


async def stale_tables(database: Database) -> list[str]:
    return [name for (name,) in await database.fetch(_STALE, _TABLES, _ENOUGH_CHANGES)]


async def gather_statistics(database: Database, table: str) -> None:
    await database.execute(f"ANALYZE (SKIP_LOCKED) {table}", pace=Pace.SLOW)
