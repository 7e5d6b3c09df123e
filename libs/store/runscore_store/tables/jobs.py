"""The evaluations in flight."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import CheckConstraint, Index, Text, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from runscore_store.tables import columns
from runscore_store.tables.columns import Name, field_with_default, identity_field, now_field

JOB_COUNTS = """
count(*) FILTER (WHERE status = 'pending') AS pending, count(*) FILTER (WHERE status = 'polling') AS polling,
count(*) FILTER (WHERE lease_until > runscore_now()) AS calls_open,
count(*) FILTER (WHERE failures_in_a_row > 0) AS retrying
"""


class JobRow(SQLModel, table=True):
    """An evaluation in flight. Being unique for its session and evaluator is the in-flight guard."""

    __tablename__ = "jobs"
    __table_args__ = (
        columns.cascading_session_key(),
        UniqueConstraint("session_id", "org_id", "evaluator"),
        columns.list_index("jobs_overdue", "overdue_at", "evaluator", "overdue_at"),
        Index("jobs_leased", "evaluator", "lease_until", postgresql_where=text("lease_until IS NOT NULL")),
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

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    position: int = identity_field(unique=True)
    org_id: int
    session_id: str = Field(sa_type=Name)
    evaluator: str = Field(sa_type=Name)
    trigger: str = Field(sa_type=Text)
    status: str = field_with_default("'pending'", sa_type=Text)
    # Goes up with each claim and each release; a write that names an older one is refused.
    fence: int = field_with_default("0")
    lease_until: datetime | None
    # The lease ran out, and has been extended once for a holder that Postgres may have kept waiting.
    in_grace: bool = field_with_default("false")
    next_attempt_at: datetime = now_field()
    attempt_count: int = field_with_default("0")
    attempted_at: datetime | None
    event_count: int | None
    failures_in_a_row: int = field_with_default("0")
    failed_at: datetime | None
    last_error: str | None = Field(sa_type=Text)
    # The evaluator's `job_id`, URL-encoded.
    remote_id: str | None = Field(sa_type=Text)
    poll_deadline: datetime | None
    # When the sweep takes the job's message for lost, and how often it has done so since the last claim.
    overdue_at: datetime
    reminders: int = field_with_default("0")
    traceparent: str | None = Field(sa_type=Text)
    backfill_id: UUID | None
    # How often this session has been recovered for this evaluator, this job included.
    recoveries: int = field_with_default("0")
    is_probe: bool = field_with_default("false")
    # Someone named the evaluator, so the job is wanted even if its session is outside the evaluator's sample.
    ignores_sample: bool = field_with_default("false")
    created_at: datetime = now_field()
