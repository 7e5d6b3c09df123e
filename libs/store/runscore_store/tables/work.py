"""The work in flight."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, CheckConstraint, Double, Index, Text, text
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, serial


class JobRow(SQLModel, table=True):
    """An evaluation in flight. The unique `session_id` is the in-flight guard."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index("jobs_of_backfills", "backfill_id", postgresql_where=text("backfill_id IS NOT NULL")),
        CheckConstraint("status IN ('pending', 'polling')", name="jobs_status"),
        CheckConstraint(
            "(status = 'polling') = (remote_id IS NOT NULL) AND (status = 'polling') = (poll_deadline IS NOT NULL)",
            name="jobs_polling_fields",
        ),
        CheckConstraint(
            "(attempt_count > 0) = (event_count IS NOT NULL) AND (attempt_count > 0) = (attempted_at IS NOT NULL)",
            name="jobs_attempt_fields",
        ),
    )

    id: UUID = default("gen_random_uuid()", primary_key=True)
    position: int = serial(unique=True)
    session_id: str = Field(sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", unique=True)
    trigger: str = Field(sa_type=Text)
    status: str = default("'pending'", sa_type=Text)
    # Goes up with each claim and each release; a write that names an older one is refused.
    fence: int = default("0")
    lease_until: datetime | None
    next_attempt_at: datetime = default("now()")
    attempt_count: int = default("0")
    attempted_at: datetime | None
    event_count: int | None
    failures_in_a_row: int = default("0")
    last_error: str | None = Field(sa_type=Text)
    # The evaluator's `job_id`, URL-encoded.
    remote_id: str | None = Field(sa_type=Text)
    poll_deadline: datetime | None
    # When the sweep takes the job's message for lost, and how often it has done so since the last claim.
    overdue_at: datetime = Field(index=True)
    reminders: int = default("0")
    traceparent: str | None = Field(sa_type=Text)
    backfill_id: UUID | None
    created_at: datetime = default("now()")


class EvaluatorRow(SQLModel, table=True):
    """What the scheduler knows of the evaluator. There is one row once a scheduler has run."""

    __tablename__ = "evaluator"
    __table_args__ = (CheckConstraint("id", name="evaluator_one_row"),)

    id: bool = default("true", primary_key=True)
    endpoint: str | None = Field(sa_type=Text)
    inactivity_timeout_secs: float | None = Field(sa_type=Double)
    default_poll_interval_secs: float | None = Field(sa_type=Double)
    checked_at: datetime | None
    health_error: str | None = Field(sa_type=Text)
    config_error: str | None = Field(sa_type=Text)
    alerts_checked_at: datetime | None


class BackfillRow(SQLModel, table=True):
    __tablename__ = "backfills"
    __table_args__ = (CheckConstraint("status IN ('running', 'done', 'cancelled')", name="backfills_status"),)

    id: UUID = default("gen_random_uuid()", primary_key=True)
    status: str = default("'running'", sa_type=Text)
    filters: dict[str, Any] = Field(sa_type=JSON)
    total: int = default("0")
    # Sessions that have been given their job.
    started: int = default("0")
    created_at: datetime = default("now()")


class BackfillItemRow(SQLModel, table=True):
    """A session that a backfill has yet to make a job for."""

    __tablename__ = "backfill_items"

    backfill_id: UUID = Field(foreign_key="backfills.id", primary_key=True)
    session_id: str = Field(
        sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", primary_key=True, index=True
    )
