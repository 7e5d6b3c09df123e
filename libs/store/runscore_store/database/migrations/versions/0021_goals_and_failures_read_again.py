"""Keeps a digest of a long goal. Sessions with one, with a failure or with calls enough for a loop are read again."""

from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.execute("ALTER TABLE sessions ADD goal_digest bigint")
    op.execute(
        """UPDATE sessions SET has_profile = false
        WHERE has_profile AND (failures::text <> '{}' OR tool_uses >= 3 OR length(goal) = 200)"""
    )
