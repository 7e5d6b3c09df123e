"""Says of each session whether an import made it, and how many of its last events came as history."""

from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE sessions
        ADD history_tail integer NOT NULL DEFAULT 0, ADD is_imported boolean NOT NULL DEFAULT false"""
    )
    op.execute("CREATE INDEX sessions_with_history ON sessions (org_id, started_at) WHERE history_tail > 0")
