"""Sums of the evaluations by hour and by day, which make large aggregates quick and leave them exact.

Every change to an evaluation marks its days stale, in the same transaction. A reader uses a day's tallies only if
its snapshot has no mark for that day, and otherwise reads the day's own rows. A rebuild takes the marks and counts the
rows in one snapshot, so a change that it misses keeps its mark.
"""

from datetime import datetime
from typing import NamedTuple

from runscore_contracts.dimensions import DIMENSIONS
from runscore_store.database.connections import Database, Pace
from runscore_store.tables.columns import listed_predicate

_KEPT_APART = ", ".join(
    ["is_latest", "is_extra", *(name for name, one in DIMENSIONS.items() if one.is_tallied)]
)

# Postgres runs all the parts of one statement in one snapshot.
_REBUILD = f"""
WITH unmarked AS (
    DELETE FROM stale_days WHERE org_id = $1 AND time_field = $2 AND day = $3
), outdated AS (
    DELETE FROM tallies
    WHERE org_id = $1 AND time_field = $2 AND by_hour IN (true, false) AND ts >= $3 AND ts < $3 + interval '24 hours'
), of_day AS (
    SELECT position, date_trunc('hour', {{time}}) AS hour, {_KEPT_APART}, status FROM evaluations
    WHERE org_id = $1 AND {{time}} >= $3 AND {{time}} < $3 + interval '24 hours' AND {listed_predicate("started_at")}
)
INSERT INTO tallies (org_id, time_field, by_hour, ts, {_KEPT_APART}, status, key, bin, size, total, low, high)
SELECT $1, $2, true, hour, {_KEPT_APART}, status, NULL, NULL, count(*), NULL, NULL, NULL
FROM of_day GROUP BY hour, {_KEPT_APART}, status
UNION ALL
SELECT $1, $2, hour IS NOT NULL, coalesce(hour, $3), {_KEPT_APART}, NULL, key, bin,
       count(*), sum(value::numeric), min(value), max(value)
FROM of_day, LATERAL (SELECT * FROM scores WHERE evaluation = position OFFSET 0) AS its_scores
GROUP BY {_KEPT_APART}, key, GROUPING SETS (hour, bin)
"""


class StaleDay(NamedTuple):
    org_id: int
    time_field: str
    day: datetime


async def load_stale_days(database: Database) -> list[StaleDay]:
    """The organisations alternate, each with its days in the order in which they went stale."""
    query = """
    SELECT org_id, time_field, day FROM stale_days GROUP BY 1, 2, 3
    ORDER BY row_number() OVER (PARTITION BY org_id ORDER BY min(position)), min(position)
    """
    return [StaleDay(*row) for row in await database.fetch(query)]


async def rebuild_day_tallies(database: Database, stale: StaleDay) -> None:
    """Does nothing while another scheduler is rebuilding."""
    column = "started_at" if stale.time_field == "started_at" else "completed_at"
    async with database.transaction(Pace.SLOW) as connection:
        if await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext('runscore.tallies'))"):
            await connection.execute(_REBUILD.format(time=column), *stale)
