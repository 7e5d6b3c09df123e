"""A sender chooses the id of a result that it posts, so an id is unique only within its organisation."""

from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.execute(
        "ALTER TABLE evaluations DROP CONSTRAINT evaluations_evaluation_id_key, ADD UNIQUE (evaluation_id, org_id)"
    )
