"""Counts a session's cached tokens. Sessions that called a model are read again, and so also priced again."""

from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.execute("ALTER TABLE sessions ADD cached_input_tokens bigint NOT NULL DEFAULT 0")
    op.execute(
        "UPDATE sessions SET has_profile = false WHERE has_profile AND (cost_usd IS NOT NULL OR unpriced_calls > 0)"
    )
    op.execute(
        """CREATE INDEX sessions_by_cached_input_tokens ON sessions (org_id, (cached_input_tokens::float8), started_at)
        WHERE started_at >= '1970-01-01 00:00:00+00'"""
    )
    # Postgres ignores a partial index's statistics.
    op.execute(
        "CREATE STATISTICS sessions_cached_input_tokens ON (cached_input_tokens::float8) FROM sessions"
    )
