"""Has the sessions that have a failure, or calls enough for a loop, read again under the present rules of grouping."""

from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.execute(
        "UPDATE sessions SET has_profile = false WHERE has_profile AND (failures::text <> '{}' OR tool_uses >= 3)"
    )
