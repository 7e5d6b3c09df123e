"""Keeps the environment's evaluator on while any running scheduler has `EVALUATOR_ENDPOINT`.

Such a scheduler holds its endpoint as a shared advisory lock, which Postgres drops when it dies.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import ENV_EVALUATOR_LANE
from runscore_store.tables.scheduling import DUE_WHEN_IDLE

_LOCK_CLASS = "'evaluators'::regclass::oid"
_HOLD = f"SELECT pg_advisory_lock_shared({_LOCK_CLASS}::int, hashtext($1))"
# The lock of a scheduler whose machine has vanished goes too.
_END_WHEN_SILENT = "SET idle_session_timeout = '60s'"

_READ_HELD = f"""
WITH held AS (
    SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2 AND classid = {_LOCK_CLASS}
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
)
SELECT EXISTS (SELECT FROM held), coalesce(hashtext(endpoint)::oid IN (SELECT objid FROM held), false)
FROM evaluators WHERE org_id = $1 AND name = $2
"""

# One evaluator's last good config says nothing about another's.
_CLEAR_OBSERVATIONS = """
inactivity_timeout_secs = NULL, default_poll_interval_secs = NULL, declared_scores = NULL,
checked_at = NULL, health_error = NULL, config_error = NULL,
last_good_at = NULL, last_bad_at = NULL, trouble = NULL, cause = NULL, bad_share = 0, slowed_at = NULL
"""
# Once it has been off, all that is stored is history, and that includes what was waiting to go idle.
_TURN_ON = f"""
WITH history AS (
    UPDATE coverage SET due_when_idle = false WHERE org_id = $1 AND evaluator = $2 AND {DUE_WHEN_IDLE}
    AND (SELECT off_since IS NOT NULL FROM evaluators WHERE org_id = $1 AND name = $2)
)
UPDATE evaluators SET enabled = true, endpoint = $3, {_CLEAR_OBSERVATIONS},
    on_since = CASE WHEN off_since IS NULL THEN on_since ELSE runscore_now() END, off_since = NULL
WHERE org_id = $1 AND name = $2 AND endpoint IS DISTINCT FROM $3
"""
_TURN_OFF = f"""
UPDATE evaluators SET enabled = false, endpoint = NULL, {_CLEAR_OBSERVATIONS},
    on_since = CASE WHEN enabled THEN on_since ELSE now END, off_since = now
FROM runscore_now() AS now WHERE org_id = $1 AND name = $2 AND off_since IS NULL
RETURNING on_since IS DISTINCT FROM off_since
"""


async def store_endpoint(connection: Connection, endpoint: str | None) -> bool:
    """Puts `endpoint` in place of one that no scheduler holds. Returns whether any scheduler holds an endpoint."""
    ((any_is_held, stored_is_held),) = await connection.fetch(_READ_HELD, *ENV_EVALUATOR_LANE)
    if endpoint and not stored_is_held:
        await connection.execute(_TURN_ON, *ENV_EVALUATOR_LANE, endpoint)
    return bool(any_is_held)


async def disable(connection: Connection) -> bool:
    """Returns whether the evaluator had been enabled."""
    return bool(await connection.fetchval(_TURN_OFF, *ENV_EVALUATOR_LANE))


@asynccontextmanager
async def holding_endpoint(database: Database, endpoint: str | None) -> AsyncIterator[Connection]:
    connection = await database.connect(Pace.QUICK)
    try:
        with database.outages_named():
            await connection.execute(_END_WHEN_SILENT)
            if endpoint:
                await connection.execute(_HOLD, endpoint)
            yield connection
    finally:
        connection.terminate()
