"""Keeps Postgres from reading the whole index of the results' ids to find an organisation's results."""

from alembic import op

revision = "0028"
down_revision = "0027"


def upgrade() -> None:
    op.execute("ALTER TABLE evaluations DROP CONSTRAINT evaluations_evaluation_id_org_id_key")
    op.execute("CREATE UNIQUE INDEX evaluations_by_id ON evaluations (evaluation_id, (org_id + 0))")
