"""Evaluations, their scores, and the sums over them."""

from datetime import datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, BigInteger, CheckConstraint, Double, Index, Numeric, Text, text
from sqlmodel import Field, SQLModel

from runscore_store.columns import SESSION_LABELS, Name, serial


class EvaluationRow(SQLModel, table=True):
    """A job's one result. It takes the job's id, so a second result for it cannot be stored."""

    __tablename__ = "evaluations"
    __table_args__ = (
        Index("evaluations_by_completion", "completed_at", "position"),
        *(
            Index(f"evaluations_by_{name}", name, "completed_at", "position")
            for name in (*SESSION_LABELS, "evaluator_version")
        ),
        Index("evaluations_failed", "completed_at", "position", postgresql_where=text("status <> 'done'")),
        Index("evaluations_failed_backfills", "backfill_id", postgresql_where=text("status <> 'done'")),
        Index("evaluations_latest", "session_id", unique=True, postgresql_where=text("is_latest")),
        CheckConstraint("status IN ('done', 'error', 'timeout')", name="evaluations_status"),
        CheckConstraint("(status = 'done') = (error IS NULL)", name="evaluations_error"),
        CheckConstraint("attempt_count >= 1", name="evaluations_attempt_count"),
    )

    position: int = serial(primary_key=True)
    evaluation_id: UUID = Field(unique=True)
    session_id: str = Field(sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", index=True)
    # These four are the session's, copied so that filters need no join. Ingest keeps them in step.
    agent_id: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name)
    release: str | None = Field(sa_type=Name)
    started_at: datetime = Field(index=True)
    is_latest: bool
    status: str = Field(sa_type=Text)
    trigger: str = Field(sa_type=Text)
    scores: dict[str, Any] | None = Field(sa_type=JSON)
    reasoning: dict[str, Any] | None = Field(sa_type=JSON)
    summary: str | None = Field(sa_type=Text)
    error: str | None = Field(sa_type=Text)
    evaluator_version: str | None = Field(sa_type=Name)
    attempt_count: int
    event_count: int
    duration_ms: int = Field(sa_type=BigInteger)
    completed_at: datetime
    backfill_id: UUID | None


class ScoreRow(SQLModel, table=True):
    """An evaluation's numeric scores. A key may be too long for an index, so `ordinal` completes the key."""

    __tablename__ = "scores"

    evaluation: int = Field(
        sa_type=BigInteger, foreign_key="evaluations.position", ondelete="CASCADE", primary_key=True
    )
    ordinal: int = Field(primary_key=True)
    value: float = Field(sa_type=Double, index=True)
    # The value, rounded down to a few digits.
    bin: float = Field(sa_type=Double)
    key: str = Field(sa_type=Name)


class TallyRow(SQLModel, table=True):
    """Sums over the evaluations of an hour or a day. `runscore_store.tallies` says how they stay exact."""

    __tablename__ = "tallies"
    __table_args__ = (Index("tallies_by_time", "time_field", "by_hour", "ts"),)

    position: int = serial(primary_key=True)
    ts: datetime
    size: int = Field(sa_type=BigInteger)
    bin: float | None = Field(sa_type=Double)
    low: float | None = Field(sa_type=Double)
    high: float | None = Field(sa_type=Double)
    by_hour: bool
    is_latest: bool
    time_field: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name)
    # A row counts either the evaluations that have a status, or the values of a score.
    status: str | None = Field(sa_type=Text)
    key: str | None = Field(sa_type=Name)
    total: Decimal | None = Field(sa_type=Numeric)


class StaleDayRow(SQLModel, table=True):
    """A trigger adds one of these for each change to an evaluation. Nothing is unique, so no writer waits."""

    __tablename__ = "stale_days"

    position: int = serial(primary_key=True)
    time_field: str = Field(sa_type=Name)
    day: datetime
