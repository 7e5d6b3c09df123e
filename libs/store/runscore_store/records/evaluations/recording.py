"""Ends jobs: one statement writes their evaluations and removes them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from runscore_contracts.dimensions import Source, dimension_names_from, dimensions_from
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.measures import measure_name
from runscore_contracts.messages import Lane
from runscore_domain import facets
from runscore_domain.next_step import Result
from runscore_domain.scores import category_scores, histogram_bin, numeric_scores
from runscore_store.database.connections import Connection
from runscore_store.records.evaluations import copies
from runscore_store.records.facets import names
from runscore_store.records.jobs.leases import Lease

ScoresById = Mapping[UUID, dict[str, Any]]
"""Each evaluation's scores are under their measures' names."""

RETURNED_COLUMNS = ", ".join(["position", "evaluation_id", *dimension_names_from(Source.EVALUATION)])

# Reading `superseded` makes it run before the insert, which the unique index on `is_latest` needs. It also keeps a
# session's evaluations in order if the clock steps back.
_RECORD = f"""
WITH given AS (
    SELECT * FROM unnest(
        $3::uuid[], $4::int[], $5::bigint[], $6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::text[],
        $12::int[], $13::int[], $14::float8[]
    ) WITH ORDINALITY AS given (
        id, fence, post_ms, status, error, scores, reasoning, summary, evaluator_version,
        input_tokens, output_tokens, cost_usd, turn
    )
), job AS (
    DELETE FROM jobs WHERE id = ANY($3) AND (id, fence) IN (SELECT id, fence FROM given) RETURNING *
), session AS MATERIALIZED (
    SELECT s.* FROM job, LATERAL (SELECT * FROM sessions WHERE org_id = $1 AND session_id = job.session_id LIMIT 1) s
), superseded AS (
    UPDATE evaluations SET is_latest = false
    WHERE org_id = $1 AND session_id = ANY(ARRAY(SELECT session_id FROM job)) AND evaluator = $2 AND is_latest
    RETURNING session_id, completed_at, is_extra
), evaluation AS (
    INSERT INTO evaluations (
        org_id, evaluator, evaluation_id, session_id, {copies.COLUMNS}, is_latest,
        backfill_id, trigger, attempt_count, event_count, completed_at, duration_ms,
        status, error, scores, reasoning, summary, evaluator_version, input_tokens, output_tokens, cost_usd, is_extra
    )
    SELECT $1, $2, job.id, session_id, {copies.VALUES}, true,
           job.backfill_id, job.trigger, job.attempt_count, job.event_count,
           greatest(runscore_now(), superseded.completed_at),
           coalesce(given.post_ms, greatest(0, 1000 * extract(epoch FROM runscore_now() - job.attempted_at))),
           given.status, given.error, given.scores::json, given.reasoning::json, given.summary, given.evaluator_version,
           given.input_tokens, given.output_tokens, given.cost_usd, coalesce(superseded.is_extra, (
               SELECT true FROM evaluations WHERE session_id = job.session_id AND org_id = $1 AND is_latest LIMIT 1
           ), false)
    FROM job JOIN given USING (id) JOIN session s USING (session_id) LEFT JOIN superseded USING (session_id)
    ORDER BY given.turn
    RETURNING {RETURNED_COLUMNS}
), numbers AS (
    INSERT INTO scores (evaluation, ordinal, key, value, bin)
    SELECT position, ordinal, key, value, bin FROM evaluation
    JOIN unnest($15::uuid[], $16::int[], $17::text[], $18::float8[], $19::float8[])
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

_RECORD_NUMBERS = """
INSERT INTO scores (evaluation, ordinal, key, value, bin)
SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[], $4::float8[], $5::float8[])
"""
_RECORD_CATEGORIES = """
INSERT INTO categories (evaluation, ordinal, key, value)
SELECT * FROM unnest($1::bigint[], $2::int[], $3::text[], $4::text[])
"""


async def record_results(
    connection: Connection, lane: Lane, results: Sequence[tuple[Lease, Result, int | None]]
) -> list[UUID]:
    """Returns the ids of the jobs that it ended. A result comes with its POST's time, and its session is locked."""
    if not results:
        return []
    rows = [
        (lease.job_id, lease.fence, post_ms, *reply_columns(result), *_usage_columns(result))
        for lease, result, post_ms in results
    ]
    measured = {lease.job_id: scores_by_measure(lane.evaluator, result) for lease, result, _ in results}
    recorded = await connection.fetch(_RECORD, *lane, *zip(*rows, strict=True), *_number_columns(measured))
    await record_categories_and_names(connection, lane.org_id, recorded, measured)
    return [row["evaluation_id"] for row in recorded]


def scores_by_measure(evaluator: str, result: Result) -> dict[str, Any]:
    return {measure_name(evaluator, key): value for key, value in (result.scores or {}).items()}


def _number_columns(measured: Mapping[Any, dict[str, Any]]) -> list[Sequence[object]]:
    """Returns the five columns of `scores`. The first holds the keys of `measured`."""
    scores = [
        (result, ordinal, key, value, histogram_bin(value))
        for result, its_scores in measured.items()
        for ordinal, (key, value) in enumerate(numeric_scores(its_scores).items(), 1)
    ]
    return list(zip(*scores, strict=True)) if scores else [()] * 5


async def record_numbers(connection: Connection, recorded: Sequence[Any], measured: ScoresById) -> None:
    """The rows of `recorded` have the `RETURNED_COLUMNS`."""
    by_position = {row["position"]: measured[row["evaluation_id"]] for row in recorded}
    await connection.execute(_RECORD_NUMBERS, *_number_columns(by_position))


async def record_categories_and_names(
    connection: Connection, org_id: int, recorded: Sequence[Any], measured: ScoresById
) -> None:
    """The rows of `recorded` have the `RETURNED_COLUMNS`."""
    used: list[tuple[str, str | None]] = []
    categories = []
    for row in recorded:
        scores = measured[row["evaluation_id"]]
        used += [(dimension.facet, row[dimension.name]) for dimension in dimensions_from(Source.EVALUATION)]
        used += [(facets.SCORE_KEY, key) for key in numeric_scores(scores)]
        for ordinal, (key, text) in enumerate(category_scores(scores).items(), 1):
            used.append((facets.CATEGORY_KEY, key))
            categories.append((row["position"], ordinal, key, text))
        if row["evaluator"] == DEFAULT_EVALUATOR:
            used += [(facets.DEFAULTS_KEY, key) for key in scores if "/" in key]
    if categories:
        await connection.execute(_RECORD_CATEGORIES, *zip(*categories, strict=True))
    await names.record_facet_names(connection, org_id, used)


def reply_columns(result: Result) -> tuple[object, ...]:
    scores, reasoning = _as_json(result.scores), _as_json(result.reasoning)
    return result.status, result.error, scores, reasoning, result.summary, result.evaluator_version


def _usage_columns(result: Result) -> tuple[object, ...]:
    usage = result.usage
    return (usage.input_tokens, usage.output_tokens, usage.cost_usd) if usage else (None, None, None)


def _as_json(value: dict[str, Any] | None) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, allow_nan=False)
