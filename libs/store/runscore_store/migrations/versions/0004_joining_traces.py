"""A trace may wait a few seconds for its logs or its caller."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("ALTER TABLE traces ADD joining_since timestamptz")
    op.execute("CREATE INDEX traces_joining ON traces (joining_since) WHERE joining_since IS NOT NULL")
