"""Remembers the sign-ins that are spent, and the request that each mailed code answered."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.execute("ALTER TABLE sign_ins ADD is_spent boolean NOT NULL DEFAULT false")
    op.execute("ALTER TABLE sign_in_codes ADD request_id uuid, ALTER id SET DEFAULT gen_random_uuid()")
