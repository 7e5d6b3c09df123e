"""Evaluators get settings, limits and health; failures are recovered; true, false and text count as scores."""

import hashlib

from alembic import context, op
from sqlalchemy import text

revision = "0006"
down_revision = "0005"

NAME = 'text COLLATE "C"'
NOW = "timestamptz NOT NULL DEFAULT runscore_now()"
ZERO = "integer NOT NULL DEFAULT 0"
NO = "boolean NOT NULL DEFAULT false"

EVALUATORS = [
    f"""ALTER TABLE evaluators ADD created_at {NOW}, ADD sealed_token bytea, ADD judge json,
    ADD transcript text NOT NULL DEFAULT 'full', ADD revision {ZERO}, ADD filters json NOT NULL DEFAULT '{{}}',
    ADD sample_rate float8 NOT NULL DEFAULT 1, ADD settle_secs float8 NOT NULL DEFAULT 0,
    ADD paused {NO}, ADD max_concurrency integer, ADD max_per_minute integer,
    ADD next_call_at timestamptz, ADD slowed_at timestamptz, ADD slowed_rate float8,
    ADD served_at timestamptz, ADD last_good_at timestamptz, ADD last_bad_at timestamptz, ADD trouble text,
    ADD cause text, ADD bad_share float8 NOT NULL DEFAULT 0, ADD probe_at timestamptz, ADD probe_secs float8""",
    f"ALTER TABLE jobs ADD failed_at timestamptz, ADD recoveries {ZERO}, ADD is_probe {NO}",
    "CREATE INDEX jobs_leased ON jobs (evaluator, lease_until) WHERE lease_until IS NOT NULL",
    f"""CREATE TABLE recoveries (
        session_id {NAME}, org_id integer, evaluator {NAME}, evaluation_id uuid NOT NULL, recoveries integer NOT NULL,
        failed_at {NOW}, tried_at {NOW}, PRIMARY KEY (session_id, org_id, evaluator),
        FOREIGN KEY (session_id, org_id) REFERENCES sessions ON DELETE CASCADE
    )""",
    "CREATE INDEX recoveries_in_turn ON recoveries (evaluator, tried_at)",
    f"""CREATE TABLE backfill_parts (
        backfill_id uuid REFERENCES backfills ON DELETE CASCADE, evaluator {NAME}, total integer NOT NULL,
        finished {ZERO}, failed {ZERO}, is_over {NO}, streak {ZERO}, patience integer NOT NULL DEFAULT 5,
        paused_at timestamptz, last_error text, resumes_itself {NO}, PRIMARY KEY (backfill_id, evaluator)
    )""",
    """INSERT INTO backfill_parts (backfill_id, evaluator, total, finished, failed, is_over)
    SELECT id, 'default', total, started - (SELECT count(*) FROM jobs WHERE backfill_id = b.id),
           (SELECT count(*) FROM evaluations WHERE backfill_id = b.id AND status <> 'done'), status = 'done'
    FROM backfills b""",
    "ALTER TABLE backfills DROP total, DROP started",
    "DROP INDEX evaluations_failed_backfills",
    f"""ALTER TABLE evaluations ADD is_extra {NO},
    ADD input_tokens integer, ADD output_tokens integer, ADD cost_usd float8""",
    """CREATE INDEX evaluations_by_evaluator ON evaluations (org_id, evaluator, completed_at, position)
    WHERE started_at >= '1970-01-01 00:00:00+00' AND evaluator <> 'default'""",
    f"ALTER TABLE tallies ADD is_extra {NO}",
]

# The pattern spares most rows the parsing.
SCORES = [
    f"""CREATE TABLE categories (
        evaluation bigint REFERENCES evaluations (position) ON DELETE CASCADE, ordinal integer,
        key {NAME} NOT NULL, value {NAME} NOT NULL, PRIMARY KEY (evaluation, ordinal)
    )""",
    """CREATE UNLOGGED TABLE uncounted AS
    SELECT org_id, position, started_at, completed_at, 1000000 + ordinal AS ordinal, key, json_typeof(value) AS kind,
           value #>> '{}' AS value
    FROM evaluations, json_each(scores) WITH ORDINALITY AS score (key, value, ordinal)
    WHERE scores::text ~ '": ?["tf]' AND json_typeof(value) IN ('boolean', 'string')""",
    "DELETE FROM uncounted WHERE octet_length(value) NOT BETWEEN 1 AND 256",
    """INSERT INTO scores (evaluation, ordinal, key, value, bin)
    SELECT position, ordinal, key, value::boolean::int, value::boolean::int FROM uncounted WHERE kind = 'boolean'""",
    "INSERT INTO categories SELECT position, ordinal, key, value FROM uncounted WHERE kind = 'string'",
    """INSERT INTO stale_days (org_id, time_field, day)
    SELECT DISTINCT org_id, time_field, date_trunc('day', moment, 'UTC') FROM uncounted,
        LATERAL (VALUES ('completed_at', completed_at), ('started_at', started_at)) AS touched (time_field, moment)
    WHERE kind = 'boolean'""",
]
NAMES = """
SELECT org_id, CASE kind WHEN 'boolean' THEN 'score_key' ELSE 'category_key' END, key FROM uncounted
UNION SELECT org_id, 'defaults_key', key FROM uncounted WHERE strpos(key, '/') > 0
UNION SELECT org_id, 'defaults_key', value FROM facets WHERE kind = 'score_key' AND strpos(value, '/') > 0
UNION SELECT id, 'evaluator', 'default' FROM orgs WHERE EXISTS (SELECT FROM evaluations WHERE org_id = orgs.id)
"""
NOTE = """
INSERT INTO facets (org_id, kind, digest, value) VALUES (:org_id, :kind, :digest, :value) ON CONFLICT DO NOTHING
"""


def upgrade() -> None:
    context.config.attributes["report"]("Counting the scores that are true, false or text")
    connection = op.get_bind()
    for statement in (*EVALUATORS, *SCORES):
        connection.exec_driver_sql(statement)
    for org_id, kind, value in connection.exec_driver_sql(NAMES).all():
        digest = hashlib.blake2b(value.encode(), digest_size=16).hexdigest()
        connection.execute(text(NOTE), {"org_id": org_id, "kind": kind, "digest": digest, "value": value})
    connection.exec_driver_sql("DROP TABLE uncounted")
