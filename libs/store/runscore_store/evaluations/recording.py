"""Ends jobs: one statement writes their evaluations and removes them."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from runscore_contracts.messages import Lane
from runscore_domain import facets
from runscore_domain.dimensions import Source, columns_of, dimensions_of
from runscore_domain.next_step import Result
from runscore_domain.scores import bin_of, numbers_in
from runscore_store.database import Connection
from runscore_store.facets import names
from runscore_store.jobs.leases import Lease

_COPIED = (*columns_of(Source.SESSION), "started_at")

# Reading `superseded` makes it run before the insert, which the unique index on `is_latest` needs. It also keeps a
# session's evaluations in order if the clock steps back.
_RECORD = f"""
WITH given AS (
    SELECT * FROM unnest(
        $3::uuid[], $4::int[], $5::bigint[], $6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::text[]
    ) WITH ORDINALITY AS given (id, fence, post_ms, status, error, scores, reasoning, summary, evaluator_version, turn)
), job AS (
    DELETE FROM jobs WHERE id = ANY($3) AND (id, fence) IN (SELECT id, fence FROM given) RETURNING *
), session AS MATERIALIZED (
    SELECT s.* FROM job, LATERAL (SELECT * FROM sessions WHERE org_id = $1 AND session_id = job.session_id LIMIT 1) s
), superseded AS (
    UPDATE evaluations SET is_latest = false
    WHERE org_id = $1 AND session_id = ANY(ARRAY(SELECT session_id FROM job)) AND evaluator = $2 AND is_latest
    RETURNING session_id, completed_at
), evaluation AS (
    INSERT INTO evaluations (
        org_id, evaluator, evaluation_id, session_id, {", ".join(_COPIED)}, is_latest,
        backfill_id, trigger, attempt_count, event_count, completed_at, duration_ms,
        status, error, scores, reasoning, summary, evaluator_version
    )
    SELECT $1, $2, job.id, session_id, {", ".join(f"session.{name}" for name in _COPIED)}, true,
           job.backfill_id, job.trigger, job.attempt_count, job.event_count,
           greatest(runscore_now(), superseded.completed_at),
           coalesce(given.post_ms, greatest(0, 1000 * extract(epoch FROM runscore_now() - job.attempted_at))),
           given.status, given.error, given.scores::json, given.reasoning::json, given.summary, given.evaluator_version
    FROM job JOIN given USING (id) JOIN session USING (session_id) LEFT JOIN superseded USING (session_id)
    ORDER BY given.turn
    RETURNING {", ".join(["position", "evaluation_id", *columns_of(Source.EVALUATION)])}
), numbers AS (
    INSERT INTO scores (evaluation, ordinal, key, value, bin)
    SELECT position, ordinal, key, value, bin FROM evaluation
    JOIN unnest($12::uuid[], $13::int[], $14::text[], $15::float8[], $16::float8[])
         AS score (evaluation_id, ordinal, key, value, bin) USING (evaluation_id)
), covered AS (
    INSERT INTO coverage (org_id, evaluator, session_id, seen_count, known_count, started_at)
    SELECT $1, $2, session_id, job.event_count, session.event_count, session.started_at
    FROM job JOIN session USING (session_id)
    ON CONFLICT (org_id, session_id, evaluator) DO UPDATE
    SET seen_count = excluded.seen_count, known_count = excluded.known_count, started_at = excluded.started_at
)
SELECT * FROM evaluation
"""


async def record(
    connection: Connection, lane: Lane, results: Sequence[tuple[Lease, Result, int | None]]
) -> list[UUID]:
    """Each comes with the time that its POST took. The sessions must be locked. Returns the jobs that it ended."""
    if not results:
        return []
    rows = [(lease.job_id, lease.fence, post_ms, *_columns(result)) for lease, result, post_ms in results]
    numbers = {lease.job_id: numbers_in(result.scores) for lease, result, _ in results}
    scores = [
        (job_id, ordinal, key, value, bin_of(value))
        for job_id, its_numbers in numbers.items()
        for ordinal, (key, value) in enumerate(its_numbers.items(), 1)
    ]
    score_columns = zip(*scores, strict=True) if scores else [()] * 5
    recorded = await connection.fetch(_RECORD, *lane, *zip(*rows, strict=True), *score_columns)

    used: list[tuple[str, str | None]] = []
    for row in recorded:
        used += [(dimension.facet, row[dimension.name]) for dimension in dimensions_of(Source.EVALUATION)]
        for key, value in numbers[row["evaluation_id"]].items():
            used.append((facets.SCORE_KEY, key))
            if not 0 <= value <= 1:
                used.append((facets.UNBOUNDED_SCORE_KEY, key))
    await names.note(connection, lane.org_id, used)
    return [row["evaluation_id"] for row in recorded]


def _columns(result: Result) -> tuple[str | None, ...]:
    scores, reasoning = _as_json(result.scores), _as_json(result.reasoning)
    return result.status, result.error, scores, reasoning, result.summary, result.evaluator_version


def _as_json(value: dict[str, Any] | None) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, allow_nan=False)
