"""What the scheduler has learnt of the evaluator, kept where every service can read it."""

from runscore_contracts.api import EvaluatorStatus
from runscore_store.database import Database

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


async def note_check(database: Database, found: EvaluatorStatus) -> None:
    """If `/config` failed, the last good values stay."""
    async with database.connection() as connection:
        await connection.execute(
            _NOTE_CHECK,
            found.endpoint,
            found.health_error,
            found.config_error,
            found.inactivity_timeout_secs,
            found.default_poll_interval_secs,
        )


async def read(database: Database) -> EvaluatorStatus:
    async with database.connection() as connection:
        return EvaluatorStatus(**await connection.fetchrow("SELECT * FROM evaluator") or {})
