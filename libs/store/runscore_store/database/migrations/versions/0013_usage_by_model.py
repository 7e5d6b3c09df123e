"""Keeps each model's part of a session's cost and tokens. Sessions with several models are read again for it."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.execute("ALTER TABLE sessions ADD usage_by_model jsonb NOT NULL DEFAULT '{}'::jsonb")
    op.execute(
        """UPDATE sessions SET has_profile = false
        WHERE has_profile AND (SELECT count(*) FROM unnest(traits) AS trait WHERE trait ^@ 'model:') > 1"""
    )
