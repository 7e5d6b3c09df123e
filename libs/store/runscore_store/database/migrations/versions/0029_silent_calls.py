"""A session says whether its model calls have only tokens. Sessions with output tokens are read again."""

from alembic import op

revision = "0029"
down_revision = "0028"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE sessions ADD has_reply_text boolean NOT NULL DEFAULT false,
        ADD silent_calls integer NOT NULL DEFAULT 0, ADD unread_attributes text[] NOT NULL DEFAULT '{}'"""
    )
    op.execute("UPDATE sessions SET has_profile = false WHERE has_profile AND output_tokens > 0")
