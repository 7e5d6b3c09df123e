"""Drops the lists of users, tasks and countless tags, and indexes background work by organisation."""

import hashlib

from alembic import op

revision = "0015"
down_revision = "0014"

LONGEST_LIST = 1000
LISTED = "started_at >= '1970-01-01 00:00:00+00'"

STATEMENTS = [
    "DELETE FROM facets WHERE kind IN ('user_id', 'task_id')",
    "ALTER TABLE facets ADD doubt uuid",
    *(
        f"""INSERT INTO facets (org_id, kind, digest, value)
        SELECT org_id, 'overflowed', '{hashlib.blake2b(kind.encode(), digest_size=16).hexdigest()}', '{kind}'
        FROM facets WHERE kind = '{kind}' GROUP BY org_id HAVING count(*) > {LONGEST_LIST}"""
        for kind in ("tag", "tag_key")
    ),
    "DELETE FROM facets WHERE (org_id, kind) IN (SELECT org_id, value FROM facets WHERE kind = 'overflowed')",
    # A tag that a later event had replaced stayed listed, even after its user was erased.
    "UPDATE facets SET doubt = gen_random_uuid() WHERE kind IN ('tag', 'tag_key')",
    "CREATE INDEX facets_in_doubt ON facets (org_id, doubt) WHERE doubt IS NOT NULL",
    "ALTER TABLE sessions ADD set_aside_at timestamptz",
    "DROP INDEX sessions_unexamined, sessions_without_profile, traces_waiting, traces_joining",
    f"CREATE INDEX sessions_by_user_id ON sessions (org_id, user_id) WHERE {LISTED} AND user_id IS NOT NULL",
    """CREATE INDEX sessions_unexamined ON sessions (org_id)
    WHERE has_profile AND NOT is_examined AND set_aside_at IS NULL""",
    """CREATE INDEX sessions_without_profile ON sessions (org_id, started_at)
    WHERE NOT has_profile AND set_aside_at IS NULL""",
    "CREATE INDEX sessions_set_aside ON sessions (org_id) WHERE set_aside_at IS NOT NULL",
    "CREATE INDEX session_changes_by_org ON session_changes (org_id, session_id) WHERE count_before >= 0",
    "CREATE INDEX traces_waiting ON traces (org_id, arrived_at) WHERE waiting",
    "CREATE INDEX traces_joining ON traces (org_id, joining_since) WHERE joining_since IS NOT NULL",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
