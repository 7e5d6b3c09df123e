"""The one clock that leases, idleness, expiry and time windows go by.

It is the SQL function `runscore_now()`, so every process agrees on it, and a test sets it by replacing the function.
If it is set back, `records/timers.py` moves the stored timers with it.
"""

from datetime import datetime

from runscore_store.database.connections import Database


async def database_now(database: Database) -> datetime:
    moment: datetime = await database.fetchval("SELECT runscore_now()")
    return moment
