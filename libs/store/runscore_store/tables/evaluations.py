"""Evaluations and their scores."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, JSON, BigInteger, CheckConstraint, Double, Index, Text, text
from sqlmodel import Field, SQLModel

from runscore_store.tables import columns
from runscore_store.tables.columns import INDEXED_CHARACTERS, Name, field_with_default, identity_field

_START_OF_VERSION = f'"left"(evaluator_version, {INDEXED_CHARACTERS})'
_HAS_TAGS = text("tags IS NOT NULL")
_SESSION_AND_EVALUATOR = "session_id", "org_id", "evaluator"


def _completion_index(name: str, *leading: Any, only: str | None = None) -> Index:
    return columns.list_index(name, "started_at", *leading, "completed_at", "position", only=only)


class EvaluationRow(SQLModel, table=True):
    """A posted result, or a job's one result. That takes the job's id, so a second result for it cannot be stored."""

    __tablename__ = "evaluations"
    __table_args__ = (
        columns.cascading_session_key(),
        # With a plain `org_id`, Postgres would read all of this index for an organisation that it thinks is small.
        Index("evaluations_by_id", "evaluation_id", text("(org_id + 0)"), unique=True),
        columns.list_index("evaluations_by_start", "started_at", "started_at"),
        _completion_index("evaluations_by_completion"),
        _completion_index("evaluations_by_agent_id", "agent_id"),
        _completion_index("evaluations_by_environment", "environment"),
        _completion_index("evaluations_by_release", "release"),
        _completion_index("evaluations_by_task_id", "task_id", only="task_id IS NOT NULL"),
        # Postgres ignores a partial index's statistics, so the migration gives this expression its own.
        _completion_index("evaluations_by_evaluator_version", text(_START_OF_VERSION)),
        _completion_index("evaluations_failed", only="status <> 'done'"),
        _completion_index("evaluations_by_evaluator", "evaluator", only="evaluator <> 'default'"),
        Index("evaluations_by_tag", "tags", postgresql_using="gin", postgresql_where=_HAS_TAGS),
        Index("evaluations_latest", *_SESSION_AND_EVALUATOR, unique=True, postgresql_where=text("is_latest")),
        CheckConstraint("status IN ('done', 'error', 'timeout')", name="evaluations_status"),
        CheckConstraint("(status = 'done') = (error IS NULL)", name="evaluations_error"),
        CheckConstraint("attempt_count >= 1", name="evaluations_attempt_count"),
    )

    position: int = identity_field(primary_key=True)
    evaluation_id: UUID
    org_id: int
    session_id: str = Field(sa_type=Name, index=True)
    # By name, so that results outlive their evaluator.
    evaluator: str = Field(sa_type=Name)
    # These six are `copies` of the session's. The tags are written as its traits are.
    agent_id: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name)
    release: str | None = Field(sa_type=Name)
    task_id: str | None = Field(sa_type=Name)
    started_at: datetime
    tags: list[str] | None = Field(sa_type=ARRAY(Name()))
    is_latest: bool
    # Another evaluator scored the session first. So each session has one latest evaluation that is not extra.
    is_extra: bool = field_with_default("false")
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
    # A judge's.
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None = Field(sa_type=Double)


class ScoreRow(SQLModel, table=True):
    """An evaluation's numbers, by their measures' names. Those may be too long for an index, hence `ordinal`."""

    __tablename__ = "scores"
    __table_args__ = (Index("scores_by_key", text(f'"left"(key, {INDEXED_CHARACTERS})'), "value"),)

    evaluation: int = Field(
        sa_type=BigInteger, foreign_key="evaluations.position", ondelete="CASCADE", primary_key=True
    )
    ordinal: int = Field(primary_key=True)
    value: float = Field(sa_type=Double)
    # The value, rounded down to a few digits.
    bin: float = Field(sa_type=Double)
    key: str = Field(sa_type=Name)


class CategoryRow(SQLModel, table=True):
    """Its text scores, likewise."""

    __tablename__ = "categories"

    evaluation: int = Field(
        sa_type=BigInteger, foreign_key="evaluations.position", ondelete="CASCADE", primary_key=True
    )
    ordinal: int = Field(primary_key=True)
    key: str = Field(sa_type=Name)
    value: str = Field(sa_type=Name)
