"""Ends a job: one transaction writes its evaluation and removes it."""

import json
import math
from dataclasses import dataclass
from typing import Any

from runscore_contracts.states import EvaluationStatus
from runscore_store.analysis.tallies import bin_of
from runscore_store.database import Database
from runscore_store.facets import names as facets
from runscore_store.facets.names import Facet
from runscore_store.jobs.leases import Lease
from runscore_store.jobs.queueing import lock_session


@dataclass(frozen=True, slots=True)
class Result:
    status: EvaluationStatus
    error: str | None = None
    scores: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None
    summary: str | None = None
    evaluator_version: str | None = None


# Reading `superseded` makes it run before the insert, which the unique index on `is_latest` needs. It also keeps a
# session's evaluations in order if the clock steps back.
_RECORD = """
WITH job AS (
    DELETE FROM jobs WHERE id = $1 AND fence = $2 RETURNING *
), superseded AS (
    UPDATE evaluations e SET is_latest = false FROM job WHERE e.session_id = job.session_id AND e.is_latest
    RETURNING e.completed_at
), evaluation AS (
    INSERT INTO evaluations (
        evaluation_id, session_id, agent_id, environment, release, started_at, is_latest,
        backfill_id, trigger, attempt_count, event_count, completed_at, duration_ms,
        status, error, scores, reasoning, summary, evaluator_version
    )
    SELECT job.id, s.session_id, s.agent_id, s.environment, s.release, s.started_at, true,
           job.backfill_id, job.trigger, job.attempt_count, job.event_count,
           greatest(statement_timestamp(), earlier.at),
           greatest(0, 1000 * extract(epoch FROM statement_timestamp() - job.attempted_at)),
           $3, $4, $5::text::json, $6::text::json, $7, $8
    FROM job JOIN sessions s USING (session_id), (SELECT max(completed_at) AS at FROM superseded) AS earlier
    RETURNING position
), numbers AS (
    INSERT INTO scores (evaluation, key, value, bin, ordinal)
    SELECT position, score.* FROM evaluation, unnest($9::text[], $10::float8[], $11::float8[]) WITH ORDINALITY AS score
)
UPDATE sessions s SET
    seen_count = job.event_count,
    watched = s.watched AND s.event_count > job.event_count,
    earliest_unseen_at = CASE WHEN s.event_count > job.event_count THEN (
        SELECT min(ts) FROM events e WHERE e.session_id = s.session_id AND e.number > job.event_count
    ) END
FROM job WHERE s.session_id = job.session_id
RETURNING true
"""


async def record(database: Database, lease: Lease, result: Result) -> bool:
    """Returns False, having stored nothing, if the lease has been lost."""
    numbers = {
        key: number for key, value in (result.scores or {}).items() if (number := _number(value)) is not None
    }
    async with database.transaction() as connection:
        await lock_session(connection, lease.head.session_id)
        recorded = await connection.fetchval(
            _RECORD,
            lease.job_id,
            lease.fence,
            result.status,
            result.error,
            _as_json(result.scores),
            _as_json(result.reasoning),
            result.summary,
            result.evaluator_version,
            list(numbers),
            list(numbers.values()),
            list(map(bin_of, numbers.values())),
        )
        if recorded:
            names = [(Facet.SCORE_KEY, key) for key in numbers]
            names += [
                (Facet.UNBOUNDED_SCORE_KEY, key) for key, value in numbers.items() if not 0 <= value <= 1
            ]
            await facets.note(connection, [*names, (Facet.EVALUATOR_VERSION, result.evaluator_version)])
    return bool(recorded)


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    # By way of text, an integer too large for a float becomes infinity instead of raising.
    number = float(str(value))
    return number if math.isfinite(number) else None


def _as_json(value: dict[str, Any] | None) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, allow_nan=False)
