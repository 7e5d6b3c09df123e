"""A trace may wait for its logs or its caller. A session has a user, and says when words are missing."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE sessions ADD user_id text COLLATE "C", ADD user_named_at timestamptz,
        ADD wordless_calls integer NOT NULL DEFAULT 0, ADD cut_spans integer NOT NULL DEFAULT 0"""
    )
    op.execute("ALTER TABLE traces ADD joining_since timestamptz")
    op.execute("CREATE INDEX traces_joining ON traces (joining_since) WHERE joining_since IS NOT NULL")
