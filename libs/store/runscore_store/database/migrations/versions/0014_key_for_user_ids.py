"""Gives each organisation the key under which its users' ids are hashed."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.execute("ALTER TABLE orgs ADD user_key uuid NOT NULL DEFAULT gen_random_uuid()")
