"""Sums of the evaluations by hour and by day, which make large aggregates quick and leave them exact.

Every change to an evaluation marks its days stale, in the same transaction. A reader uses a day's tallies only if
its snapshot has no mark for that day, and otherwise reads the day's own rows. A rebuild takes the marks and counts the
rows in one snapshot, so a change that it misses keeps its mark.
"""

from datetime import datetime
from decimal import ROUND_DOWN, Context, Decimal

from runscore_store.database import Database

_FRACTIONS, _OTHERS = (Context(digits, ROUND_DOWN) for digits in (2, 3))

# Postgres runs all the parts of one statement in one snapshot.
_REBUILD = """
WITH unmarked AS (
    DELETE FROM stale_days WHERE time_field = $1 AND day = $2
), outdated AS (
    DELETE FROM tallies
    WHERE time_field = $1 AND by_hour IN (true, false) AND ts >= $2 AND ts < $2 + interval '24 hours'
), of_day AS (
    SELECT position, date_trunc('hour', {time}) AS hour, environment, is_latest, status FROM evaluations
    WHERE {time} >= $2 AND {time} < $2 + interval '24 hours'
)
INSERT INTO tallies (time_field, by_hour, ts, environment, is_latest, status, key, bin, size, total, low, high)
SELECT $1, true, hour, environment, is_latest, status, NULL, NULL, count(*), NULL, NULL, NULL
FROM of_day GROUP BY hour, environment, is_latest, status
UNION ALL
SELECT $1, hour IS NOT NULL, coalesce(hour, $2), environment, is_latest, NULL, key, bin,
       count(*), sum(value::numeric), min(value), max(value)
FROM of_day, LATERAL (SELECT * FROM scores WHERE evaluation = position OFFSET 0) AS its_scores
GROUP BY environment, is_latest, key, GROUPING SETS (hour, bin)
"""


def bin_of(value: float) -> float:
    """A two-decimal score has a bin to itself, so its median needs no look at the rows."""
    return float((_FRACTIONS if abs(value) < 1 else _OTHERS).plus(Decimal(repr(value))))


async def stale_days(database: Database) -> list[tuple[str, datetime]]:
    async with database.connection() as connection:
        rows = await connection.fetch(
            "SELECT time_field, day FROM stale_days GROUP BY 1, 2 ORDER BY min(position)"
        )
    return [(time_field, day) for time_field, day in rows]


async def rebuild(database: Database, time_field: str, day: datetime) -> None:
    """Does nothing while another scheduler is rebuilding."""
    column = "started_at" if time_field == "started_at" else "completed_at"
    async with database.transaction() as connection:
        if await connection.fetchval("SELECT pg_try_advisory_xact_lock(hashtext('runscore.tallies'))"):
            await connection.execute(_REBUILD.format(time=column), time_field, day)
