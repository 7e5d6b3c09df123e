"""An evaluator's kind, and whether it is enabled."""

from alembic import op

revision = "0012"
down_revision = "0011"

STATEMENTS = [
    "ALTER TABLE evaluators ADD kind text NOT NULL DEFAULT 'http', ADD enabled boolean NOT NULL DEFAULT true",
    "UPDATE evaluators SET kind = CASE WHEN judge IS NULL THEN 'http' ELSE 'judge' END, enabled = endpoint IS NOT NULL",
    "ALTER TABLE evaluators ADD CONSTRAINT evaluators_rubric CHECK ((kind = 'judge') = (judge IS NOT NULL))",
]


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
