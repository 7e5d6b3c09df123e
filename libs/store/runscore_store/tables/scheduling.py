"""What the scheduler has yet to look at, and where each evaluator stands with each session."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Index, Text, text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, cascading_session_key, field_with_default

UNSCORED = "seen_count = 0"
STALE = "seen_count > 0 AND seen_count < known_count"
DUE_WHEN_IDLE = "due_when_idle AND seen_count < known_count"
INCOMPLETE = f"{DUE_WHEN_IDLE} AND incomplete"

ANY_CHANGE = "count_before >= 0"
"""Holds for every row of the outbox. As with `listed_predicate`, only a query that says it can use its index."""

WAITING_ENDS = """
SELECT c.org_id, c.session_id, e.name AS evaluator
FROM session_changes c JOIN evaluators e ON e.org_id = c.org_id AND e.off_since IS NULL
WHERE c.end_number > c.count_before AND c.end_number > coalesce((
    SELECT known_count FROM coverage v WHERE (v.org_id, v.session_id, v.evaluator) = (c.org_id, c.session_id, e.name)
), 0)
"""
"""The ends that the scheduler has yet to look at. They count as queued."""

_IN_ARRIVAL_ORDER = "org_id", "evaluator", "arrived_at"
_IN_LIST_ORDER = "org_id", "evaluator", "started_at", "session_id"


class SessionChangeRow(SQLModel, table=True):
    """The outbox: a session has events that the scheduler has not looked at. Ingest upserts, the scheduler deletes."""

    __tablename__ = "session_changes"
    __table_args__ = (
        cascading_session_key(),
        Index("session_changes_by_org", "org_id", "session_id", postgresql_where=text(ANY_CHANGE)),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    # How many events the session had before the new ones.
    count_before: int
    # The number of the session's own last `agent_end`, which is new if it is higher than `count_before`.
    end_number: int
    traceparent: str | None = Field(sa_type=Text)


class CoverageRow(SQLModel, table=True):
    """`runscore_domain.scheduling.Coverage`. The environment's evaluator has this or a job for every session."""

    __tablename__ = "coverage"
    __table_args__ = (
        cascading_session_key(),
        Index("coverage_due_when_idle", *_IN_ARRIVAL_ORDER, postgresql_where=text(DUE_WHEN_IDLE)),
        Index("coverage_incomplete", *_IN_ARRIVAL_ORDER, postgresql_where=text(INCOMPLETE)),
        Index("coverage_unscored", *_IN_LIST_ORDER, postgresql_where=text(UNSCORED)),
        Index("coverage_stale", *_IN_LIST_ORDER, postgresql_where=text(STALE)),
        CheckConstraint("seen_count BETWEEN 0 AND known_count", name="coverage_seen_count"),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    evaluator: str = Field(sa_type=Name, primary_key=True)
    seen_count: int
    known_count: int
    due_when_idle: bool = field_with_default("false")
    incomplete: bool = field_with_default("false")
    arrived_at: datetime | None
    # The session's start as of the last look, so that unscored and stale sessions can be listed from an index.
    started_at: datetime
    traceparent: str | None = Field(sa_type=Text)
