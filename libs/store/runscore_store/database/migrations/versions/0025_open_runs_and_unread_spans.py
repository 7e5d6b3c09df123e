"""A held trace is looked at soon after it arrives, to show it as an open run or to count it as unread."""

from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.execute(
        """ALTER TABLE traces ADD look_at timestamptz, ADD held_bytes bigint NOT NULL DEFAULT 0, ADD open_run text,
        ADD stored_early text NOT NULL DEFAULT '[]', ADD counted_unread text NOT NULL DEFAULT '[]'"""
    )
    op.execute("UPDATE traces SET look_at = arrived_at WHERE waiting")
    op.execute("CREATE INDEX traces_to_look_at ON traces (org_id, look_at) WHERE look_at IS NOT NULL")
    op.execute("CREATE INDEX traces_with_open_run ON traces (org_id, arrived_at) WHERE open_run IS NOT NULL")
    op.execute(
        """CREATE TABLE unread_senders (
            org_id integer NOT NULL,
            service_name text COLLATE "C" NOT NULL,
            scope_name text COLLATE "C" NOT NULL,
            spans bigint NOT NULL,
            attribute_names text[] NOT NULL,
            looks_like_an_agent boolean NOT NULL,
            first_seen_at timestamptz NOT NULL DEFAULT runscore_now(),
            last_seen_at timestamptz NOT NULL DEFAULT runscore_now(),
            PRIMARY KEY (org_id, service_name, scope_name)
        )"""
    )
