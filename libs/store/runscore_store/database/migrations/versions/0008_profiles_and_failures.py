"""Sessions get the columns of their profiles, which a background job then fills; and failures get their groups."""

from alembic import op

revision = "0008"
down_revision = "0007"

NAME = 'text COLLATE "C"'

STATEMENTS = [
    f"""ALTER TABLE sessions DROP user_named_at, DROP task_named_at,
        ADD openings jsonb NOT NULL DEFAULT '{{}}', ADD goal text, ADD goal_rank jsonb, ADD outcome {NAME},
        ADD tool_uses integer NOT NULL DEFAULT 0, ADD tool_results integer NOT NULL DEFAULT 0,
        ADD cost_usd numeric, ADD unpriced_calls integer NOT NULL DEFAULT 0,
        ADD traits text[] COLLATE "C" NOT NULL DEFAULT '{{}}', ADD failures jsonb NOT NULL DEFAULT '{{}}',
        ADD is_examined boolean NOT NULL DEFAULT false, ADD has_profile boolean NOT NULL DEFAULT false""",
    "CREATE INDEX sessions_by_trait ON sessions USING gin (traits)",
    "CREATE INDEX sessions_unexamined ON sessions (org_id) WHERE has_profile AND NOT is_examined",
    "CREATE INDEX sessions_without_profile ON sessions (started_at) WHERE NOT has_profile",
    "ALTER TABLE session_agents ADD outcome text",
    "ALTER TABLE events ADD gist integer",
    "ALTER TABLE alerts ADD fell_at timestamptz, ADD lower_is_better boolean, ADD why text",
    f"""CREATE TABLE failure_groups (
        id {NAME}, org_id integer, kind text NOT NULL, tool {NAME}, error_type {NAME}, title text NOT NULL,
        first_seen timestamptz NOT NULL, first_release {NAME}, state text NOT NULL DEFAULT 'open',
        resolved_up_to timestamptz, returned_at timestamptz, PRIMARY KEY (id, org_id),
        CONSTRAINT failure_groups_state CHECK (state IN ('open', 'resolved', 'muted')),
        CONSTRAINT failure_groups_resolved CHECK ((state = 'resolved') = (resolved_up_to IS NOT NULL))
    )""",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
