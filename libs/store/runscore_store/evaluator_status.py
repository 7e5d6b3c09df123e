"""What the scheduler has learnt of the evaluator, kept where every service can read it."""

from typing import NamedTuple

from runscore_store.database import Database


class AdvertisedConfig(NamedTuple):
    inactivity_timeout_secs: float | None
    default_poll_interval_secs: float | None


# One evaluator's last good config says nothing about another's.
_REGISTER = """
INSERT INTO evaluator (endpoint) VALUES ($1)
ON CONFLICT (id) DO UPDATE SET
    endpoint = $1, inactivity_timeout_secs = NULL, default_poll_interval_secs = NULL,
    checked_at = NULL, health_error = NULL, config_error = NULL
WHERE evaluator.endpoint IS DISTINCT FROM $1
"""

_UNWATCH_ALL = """
UPDATE sessions SET watched = false, end_waiting = false
WHERE session_id IN (SELECT session_id FROM sessions WHERE watched ORDER BY session_id FOR UPDATE)
"""

_NOTE_CHECK = """
UPDATE evaluator SET
    checked_at = now(), health_error = $2, config_error = $3,
    inactivity_timeout_secs = CASE WHEN $3::text IS NULL THEN $4 ELSE inactivity_timeout_secs END,
    default_poll_interval_secs = CASE WHEN $3::text IS NULL THEN $5 ELSE default_poll_interval_secs END
WHERE endpoint = $1
"""


async def register(database: Database, endpoint: str | None) -> None:
    """With no endpoint, what is stored becomes history that a later evaluator is not sent unasked."""
    async with database.transaction() as connection:
        await connection.execute(_REGISTER, endpoint)
        if endpoint is None:
            await connection.execute(_UNWATCH_ALL)


async def note_check(
    database: Database, endpoint: str, health_error: str | None, config: AdvertisedConfig | str
) -> None:
    """`config` is what `/config` gave, or why it gave nothing; then the last good values stay."""
    outcome = (config, None, None) if isinstance(config, str) else (None, *config)
    async with database.connection() as connection:
        await connection.execute(_NOTE_CHECK, endpoint, health_error, *outcome)


async def is_set(database: Database) -> bool:
    async with database.connection() as connection:
        return bool(await connection.fetchval("SELECT endpoint IS NOT NULL FROM evaluator"))


async def inactivity_timeout_secs(database: Database) -> float | None:
    async with database.connection() as connection:
        seconds: float | None = await connection.fetchval("SELECT inactivity_timeout_secs FROM evaluator")
    return seconds
