"""Keeps what the scheduler has learnt of an evaluator where every service can read it."""

import json

from runscore_contracts.messages import Lane
from runscore_contracts.status import EvaluatorStatus
from runscore_store.database.connections import Database

_NOTE_CHECK = """
UPDATE evaluators SET
    probe_at = CASE WHEN probe_at IS NOT NULL AND health_error IS NOT NULL AND $4::text IS NULL
                    THEN runscore_now() ELSE probe_at END,
    checked_at = runscore_now(), health_error = $4, config_error = $5,
    inactivity_timeout_secs = CASE WHEN $5::text IS NULL THEN $6 ELSE inactivity_timeout_secs END,
    default_poll_interval_secs = CASE WHEN $5::text IS NULL THEN $7 ELSE default_poll_interval_secs END,
    declared_scores = CASE WHEN $5::text IS NULL THEN $9::text::json ELSE declared_scores END
WHERE org_id = $1 AND name = $2 AND endpoint = $3 AND revision = $8
"""


async def note_check(database: Database, lane: Lane, revision: int, found: EvaluatorStatus) -> None:
    """If `/config` failed, the last good values stay. One that is healthy again is worth a probe."""
    async with database.connection() as connection:
        await connection.execute(
            _NOTE_CHECK,
            *lane,
            found.endpoint,
            found.health_error,
            found.config_error,
            found.inactivity_timeout_secs,
            found.default_poll_interval_secs,
            revision,
            json.dumps({key: one.model_dump(exclude_none=True) for key, one in found.scores.items()}),
        )
