"""Indexes for sorting by a measure and for a period's tool results, and sessions' tags in their evaluations."""

from alembic import op

revision = "0011"
down_revision = "0010"

LISTED = "started_at >= '1970-01-01 00:00:00+00'"
FACTS = {
    "cost_usd": "cost_usd::float8",
    "duration_secs": "date_part('epoch', coalesce(ended_at, last_event_at) - started_at)",
    "input_tokens": "input_tokens::float8",
    "output_tokens": "output_tokens::float8",
    "tool_calls": "(CASE WHEN has_profile THEN greatest(tool_uses, tool_results) END)::float8",
    "errors": "error_count::float8",
}

STATEMENTS = [
    *(
        f"CREATE INDEX sessions_by_{name} ON sessions (org_id, ({fact}), started_at) WHERE {LISTED}"
        for name, fact in FACTS.items()
    ),
    # Postgres ignores a partial index's statistics.
    *(f"CREATE STATISTICS sessions_{name} ON ({fact}) FROM sessions" for name, fact in FACTS.items()),
    "DROP INDEX events_tool_results, ix_scores_value",
    """CREATE INDEX events_tool_results ON events (org_id, ts) INCLUDE (session_id, tool_name, is_error)
    WHERE ts >= '1970-01-01 00:00:00+00' AND event_type = 'tool_result'""",
    "CREATE INDEX scores_by_key ON scores (left(key, 256), value)",
    'ALTER TABLE evaluations ADD tags text[] COLLATE "C"',
    """UPDATE evaluations e SET tags = array(SELECT one FROM unnest(traits) AS one WHERE starts_with(one, 'tag:'))
    FROM sessions s WHERE (s.session_id, s.org_id) = (e.session_id, e.org_id)
    AND EXISTS (SELECT FROM unnest(traits) AS one WHERE starts_with(one, 'tag:'))""",
    "CREATE INDEX evaluations_by_tag ON evaluations USING gin (tags) WHERE tags IS NOT NULL",
    # Statistics of an empty table would have Postgres plan for one until they are next gathered.
    "DO $$ BEGIN IF EXISTS (SELECT FROM scores) THEN ANALYZE sessions, evaluations, scores; END IF; END $$",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
