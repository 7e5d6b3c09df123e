"""Keeps with each random label when it was drawn, and what the evaluators' filters then were.

For stored labels, the audit log says what the filters were.
"""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from alembic import op
from sqlalchemy import text

revision = "0020"
down_revision = "0019"

STATEMENTS = [
    "ALTER TABLE labels ADD drawn_at timestamptz, ADD evaluator_filters jsonb",
    "ALTER TABLE reviews ADD evaluator_filters jsonb",
    "UPDATE labels SET drawn_at = updated_at WHERE drawn IS NOT NULL",
    """UPDATE labels l SET drawn_at = drawing.at FROM (
        SELECT r.org_id, session_id, r.key, author, r.slice, max(created_at) AS at
        FROM reviews r JOIN review_items i ON i.review_id = r.id, jsonb_each(turns) AS each (author, turn)
        WHERE draw = 'random' AND turn ->> 'state' = 'answered' GROUP BY 1, 2, 3, 4, 5
    ) drawing
    WHERE (l.org_id, l.session_id, l.key, l.author, l.slice)
        = (drawing.org_id, drawing.session_id, drawing.key, drawing.author, drawing.slice)""",
]
CHANGES = """
SELECT org_id, subject, at, action, detail FROM audit_entries
WHERE action IN ('evaluator.created', 'evaluator.changed') ORDER BY id
"""
SET_FILTERS = """
UPDATE {table} SET evaluator_filters = coalesce(evaluator_filters, '{{}}') || CAST(CAST(:filters AS text) AS jsonb)
WHERE org_id = :org_id AND {time} >= :since AND {time} < :until
"""
EVER, NEVER = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


def filters_in_audit_detail(detail: str) -> dict[str, list[str]] | None:
    if not (found := re.search(r"(?:^|; )filters: (?=\{)", detail)):
        return None
    try:
        given, _ = json.JSONDecoder().raw_decode(detail, found.end())
    except ValueError:
        return None
    return {name: [values] if isinstance(values, str) else values for name, values in given.items()}


def upgrade() -> None:
    connection = op.get_bind()
    for statement in STATEMENTS:
        connection.exec_driver_sql(statement)
    histories: defaultdict[tuple[int, str], list[tuple[datetime, Any]]] = defaultdict(list)
    for org_id, name, at, action, detail in connection.exec_driver_sql(CHANGES).all():
        filters, is_new = filters_in_audit_detail(detail), action == "evaluator.created"
        if is_new or filters is not None:
            history = histories[org_id, name]
            history.append((EVER if is_new and not history else at, filters))
    for org_id, name, filters in connection.exec_driver_sql(
        "SELECT org_id, name, filters::text FROM evaluators"
    ).all():
        histories.setdefault((org_id, name), [(EVER, json.loads(filters))])
    for (org_id, name), history in histories.items():
        for (since, filters), (until, _) in zip(history, [*history[1:], (NEVER, None)], strict=True):
            given = {"org_id": org_id, "filters": json.dumps({name: filters}), "since": since, "until": until}
            for table, time in (("labels", "drawn_at"), ("reviews", "created_at")) if filters else ():
                connection.execute(text(SET_FILTERS.format(table=table, time=time)), given)
