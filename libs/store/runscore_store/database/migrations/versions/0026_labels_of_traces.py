"""Lets a label wait for the trace that it names."""

from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.execute("ALTER TABLE labels ADD awaited_trace uuid")
    op.execute(
        "CREATE INDEX labels_awaiting ON labels (org_id, awaited_trace) WHERE awaited_trace IS NOT NULL"
    )
