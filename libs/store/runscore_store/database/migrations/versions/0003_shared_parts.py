"""What model requests repeat is stored once a session. Payloads that are already stored stay whole."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("ALTER TABLE events ADD whole_size integer, ADD part_numbers int4multirange")
    op.execute(
        """CREATE TABLE parts (
            session_id text COLLATE "C", org_id integer, number integer, digest bytea NOT NULL, text text NOT NULL,
            PRIMARY KEY (session_id, org_id, number), UNIQUE (session_id, org_id, digest)
        )"""
    )
