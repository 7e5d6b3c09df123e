"""Sessions get their task, measures their definitions, and alerts what they need to end for a reason."""

import json
from typing import Any

from alembic import op
from sqlalchemy import text

revision = "0007"
down_revision = "0006"

NAME = 'text COLLATE "C"'
WITH_A_TASK = "started_at >= '1970-01-01 00:00:00+00' AND task_id IS NOT NULL"
LONGEST_NAME_BYTES = 2000

STATEMENTS = [
    f"ALTER TABLE sessions ADD task_id {NAME}, ADD task_named_at timestamptz",
    f"ALTER TABLE evaluations ADD task_id {NAME}",
    f"CREATE INDEX sessions_by_task_id ON sessions (org_id, task_id, started_at, session_id) WHERE {WITH_A_TASK}",
    f"""CREATE INDEX evaluations_by_task_id ON evaluations (org_id, task_id, completed_at, position)
    WHERE {WITH_A_TASK}""",
    "ALTER TABLE evaluators ADD declared_scores json",
    "ALTER TABLE alerts ADD level float8, ADD ended_at timestamptz",
    "DELETE FROM facets WHERE kind = 'unbounded_score_key'",
    f"""CREATE TABLE measures (
        org_id integer REFERENCES orgs ON DELETE CASCADE, name {NAME}, definition json NOT NULL,
        PRIMARY KEY (org_id, name)
    )""",
    """CREATE TABLE drills (
        dashboard_id uuid PRIMARY KEY REFERENCES dashboards ON DELETE CASCADE,
        org_id integer NOT NULL REFERENCES orgs ON DELETE CASCADE, asked_at timestamptz NOT NULL DEFAULT runscore_now(),
        is_taken boolean NOT NULL DEFAULT false, statuses integer[]
    )""",
]
DEFINE = "INSERT INTO measures VALUES (:org_id, :name, CAST(:definition AS json)) ON CONFLICT DO NOTHING"


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
    # The oldest dashboard with settings for a score was what the other pages read it by.
    boards = connection.exec_driver_sql("SELECT org_id, definition::text FROM dashboards ORDER BY created_at")
    for org_id, saved in boards.all():
        for name, own in json.loads(saved).get("display", {}).get("scores", {}).items():
            definition = _definition(own)
            if definition and "\0" not in name and len(name.encode()) <= LONGEST_NAME_BYTES:
                connection.execute(
                    text(DEFINE), {"org_id": org_id, "name": name, "definition": json.dumps(definition)}
                )


def _definition(own: dict[str, Any]) -> dict[str, Any]:
    return {name: own[name] for name in ("lower_is_better", "green", "amber") if own.get(name) is not None}
