"""The schema. A test holds the migrations against it."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, JSON, BigInteger, CheckConstraint, Double, Identity, Index, Text, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from runscore_contracts.jsontext import load_payload
from runscore_contracts.summaries import summarise
from runscore_store.models import context_window_of


class Name(Text):
    """Compared byte by byte: quick, and in the same order as Python's `sorted`."""

    def __init__(self) -> None:
        super().__init__(collation="C")


def _serial(**options: Any) -> Any:
    return Field(sa_type=BigInteger, sa_column_args=[Identity()], **options)


def _default(sql: str, **options: Any) -> Any:
    return Field(sa_column_kwargs={"server_default": text(sql)}, **options)


class SessionRow(SQLModel, table=True):
    """What a session's events add up to, and what the scheduler needs to know about them."""

    __tablename__ = "sessions"
    __table_args__ = (
        Index("sessions_end_waiting", "arrived_at", postgresql_where=text("end_waiting")),
        Index("sessions_watched", "arrived_at", postgresql_where=text("watched")),
        Index(
            "sessions_incomplete",
            "arrived_at",
            postgresql_where=text("watched AND earliest_unseen_at <= ended_at"),
        ),
        Index("sessions_by_start", "started_at", "session_id"),
        CheckConstraint("seen_count BETWEEN 0 AND event_count", name="sessions_seen_count"),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    agent_id: str = _default("''", sa_type=Name)
    environment: str = _default("''", sa_type=Name)
    release: str | None = Field(sa_type=Name)
    # The rank of the event that the three fields above come from.
    origin: list[Any] | None = Field(sa_type=JSONB)
    agents: dict[str, Any] = _default("'{}'::jsonb", sa_type=JSONB)
    started_at: datetime = _default("now()")
    ended_at: datetime | None
    last_event_at: datetime = _default("now()")
    event_count: int = _default("0")
    error_count: int = _default("0")
    input_tokens: int = _default("0", sa_type=BigInteger)
    output_tokens: int = _default("0", sa_type=BigInteger)
    payload_bytes: int = _default("0", sa_type=BigInteger)

    # When the latest event arrived, on the database's clock.
    arrived_at: datetime = _default("now()")
    # The latest evaluation saw the events numbered up to this.
    seen_count: int = _default("0")
    earliest_unseen_at: datetime | None
    # The outbox: an `agent_end` has no job yet.
    end_waiting: bool = _default("false")
    # Events came while an evaluator was set, and no job has been made for them.
    watched: bool = _default("false")
    traceparent: str | None = Field(sa_type=Text)


class EventRow(SQLModel, table=True):
    """Written only under its session's lock, which stands in for a foreign key that every row would pay for."""

    __tablename__ = "events"
    __table_args__ = (
        # Equal lines have equal times, so the index that refuses a repeat also orders a transcript.
        Index("events_identity", "session_id", "ts", "fingerprint", unique=True),
        Index("events_by_time", "ts", "id"),
        Index("events_errors", "ts", "id", postgresql_where=text("is_error")),
    )

    id: int = _serial(primary_key=True)
    ts: datetime
    fingerprint: UUID
    # 1, 2, 3... within the session, in order of arrival. Unlike `id`, it follows commit order.
    number: int
    input_tokens: int | None
    output_tokens: int | None
    stated_window: int | None
    is_error: bool
    session_id: str = Field(sa_type=Name)
    agent_id: str = Field(sa_type=Name)
    event_type: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name)
    error_type: str | None = Field(sa_type=Name)
    model: str | None = Field(sa_type=Name)
    tool_name: str | None = Field(sa_type=Name)
    hook_name: str | None = Field(sa_type=Name)
    trigger_event: str | None = Field(sa_type=Name)
    # `tool_call_id` or `hook_id`, which pairs a call with its result.
    call_id: str | None = Field(sa_type=Name)
    # Text, because `jsonb` refuses \u0000 and reorders keys.
    payload: str = Field(sa_type=Text)

    @property
    def summary(self) -> str:
        return summarise(self.event_type, load_payload(self.payload))

    @property
    def context_window(self) -> int | None:
        return self.stated_window or (context_window_of(self.model) if self.model else None)

    @property
    def context_fill(self) -> float | None:
        """The percentage of the model's context window that the call used."""
        if not self.context_window or self.input_tokens is None:
            return None
        return round(100 * (self.input_tokens + (self.output_tokens or 0)) / self.context_window, 1)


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

    id: UUID = _default("gen_random_uuid()", primary_key=True)
    position: int = _serial(unique=True)
    session_id: str = Field(sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", unique=True)
    trigger: str = Field(sa_type=Text)
    status: str = _default("'pending'", sa_type=Text)
    # Goes up with each claim and each release; a write that names an older one is refused.
    fence: int = _default("0")
    lease_until: datetime | None
    next_attempt_at: datetime = _default("now()")
    attempt_count: int = _default("0")
    attempted_at: datetime | None
    event_count: int | None
    failures_in_a_row: int = _default("0")
    last_error: str | None = Field(sa_type=Text)
    # The evaluator's `job_id`, URL-encoded.
    remote_id: str | None = Field(sa_type=Text)
    poll_deadline: datetime | None
    # When the sweep takes the job's message for lost, and how often it has done so since the last claim.
    overdue_at: datetime = Field(index=True)
    reminders: int = _default("0")
    traceparent: str | None = Field(sa_type=Text)
    backfill_id: UUID | None
    created_at: datetime = _default("now()")


class EvaluationRow(SQLModel, table=True):
    """A job's one result. It takes the job's id, so a second result for it cannot be stored."""

    __tablename__ = "evaluations"
    __table_args__ = (
        Index("evaluations_by_completion", "completed_at", "position"),
        Index("evaluations_failed_backfills", "backfill_id", postgresql_where=text("status <> 'done'")),
        Index("evaluations_latest", "session_id", unique=True, postgresql_where=text("is_latest")),
        CheckConstraint("status IN ('done', 'error', 'timeout')", name="evaluations_status"),
        CheckConstraint("(status = 'done') = (error IS NULL)", name="evaluations_error"),
        CheckConstraint("attempt_count >= 1", name="evaluations_attempt_count"),
    )

    position: int = _serial(primary_key=True)
    evaluation_id: UUID = Field(unique=True)
    session_id: str = Field(sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", index=True)
    # These four are the session's, copied so that filters need no join. Ingest keeps them in step.
    agent_id: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name, index=True)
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
    value: float = Field(sa_type=Double)
    key: str = Field(sa_type=Name)


class FacetRow(SQLModel, table=True):
    """Each name that has been used for an agent, a model, a score and so on."""

    __tablename__ = "facets"

    kind: str = Field(sa_type=Name, primary_key=True)
    digest: UUID = Field(primary_key=True)
    value: str = Field(sa_type=Name)


class EvaluatorRow(SQLModel, table=True):
    """What the scheduler knows of the evaluator. There is one row once a scheduler has run."""

    __tablename__ = "evaluator"
    __table_args__ = (CheckConstraint("id", name="evaluator_one_row"),)

    id: bool = _default("true", primary_key=True)
    endpoint: str | None = Field(sa_type=Text)
    inactivity_timeout_secs: float | None = Field(sa_type=Double)
    default_poll_interval_secs: float | None = Field(sa_type=Double)
    checked_at: datetime | None
    health_error: str | None = Field(sa_type=Text)
    config_error: str | None = Field(sa_type=Text)
    alerts_checked_at: datetime | None


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"

    id: UUID = _default("gen_random_uuid()", primary_key=True)
    name: str = Field(sa_type=Name, unique=True)
    # SHA-256 of the secret, which is long and random, so a slow hash would add nothing. The bootstrap
    # admin's row has none: that secret lives in the environment.
    digest: bytes | None = Field(unique=True)
    permissions: list[str] = Field(sa_type=ARRAY(Text))
    created_at: datetime = _default("now()")
    revoked_at: datetime | None
    expires_at: datetime | None


class DashboardRow(SQLModel, table=True):
    __tablename__ = "dashboards"

    id: UUID = _default("gen_random_uuid()", primary_key=True)
    name: str = Field(sa_type=Text)
    description: str | None = Field(sa_type=Text)
    definition: dict[str, Any] = Field(sa_type=JSON)
    created_at: datetime = _default("now()")
    updated_at: datetime = _default("now()")


class SignInRow(SQLModel, table=True):
    """A browser's cookie, or a link that can be used once. It works only while its key's secret does."""

    __tablename__ = "sign_ins"

    digest: bytes = Field(primary_key=True)
    key_digest: bytes
    is_link: bool
    expires_at: datetime = Field(index=True)


class TraceRow(SQLModel, table=True):
    """An OpenTelemetry trace. It lives as long as its first session, or until it proves to have none."""

    __tablename__ = "traces"
    __table_args__ = (Index("traces_waiting", "arrived_at", postgresql_where=text("waiting")),)

    trace_id: UUID = Field(primary_key=True)
    session_id: str | None = Field(
        sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", index=True
    )
    # Where each span that has become events was placed, as JSON. Ingest alone reads it.
    placed: str = _default("'{}'", sa_type=Text)
    rooted: bool = _default("false")
    waiting: bool = _default("false")
    arrived_at: datetime = _default("now()")


class SpanRow(SQLModel, table=True):
    """A span that has not become events yet."""

    __tablename__ = "spans"

    trace_id: UUID = Field(foreign_key="traces.trace_id", ondelete="CASCADE", primary_key=True)
    span_id: str = Field(sa_type=Name, primary_key=True)
    span: str = Field(sa_type=Text)


class BackfillRow(SQLModel, table=True):
    __tablename__ = "backfills"
    __table_args__ = (CheckConstraint("status IN ('running', 'done', 'cancelled')", name="backfills_status"),)

    id: UUID = _default("gen_random_uuid()", primary_key=True)
    status: str = _default("'running'", sa_type=Text)
    filters: dict[str, Any] = Field(sa_type=JSON)
    total: int = _default("0")
    # Sessions that have been given their job.
    started: int = _default("0")
    created_at: datetime = _default("now()")


class BackfillItemRow(SQLModel, table=True):
    """A session that a backfill has yet to make a job for."""

    __tablename__ = "backfill_items"

    backfill_id: UUID = Field(foreign_key="backfills.id", primary_key=True)
    session_id: str = Field(
        sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", primary_key=True, index=True
    )


class AlertRow(SQLModel, table=True):
    """An alert that has started and not ended. It outlives its dashboard until its end has been announced."""

    __tablename__ = "alerts"

    id: UUID = _default("gen_random_uuid()", primary_key=True)
    dashboard_id: UUID
    dashboard_name: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    key: str | None = Field(sa_type=Text)
    message: str = Field(sa_type=Text)
    clear_checks: int = _default("0")
    started_at: datetime = _default("now()")


class WebhookRow(SQLModel, table=True):
    """The outbox of alerts. `destination` is a digest, because a webhook's URL is a secret."""

    __tablename__ = "webhooks"

    position: int = _serial(primary_key=True)
    id: UUID = _default("gen_random_uuid()")
    destination: bytes
    body: str = Field(sa_type=Text)
    attempts: int = _default("0")
    next_attempt_at: datetime = _default("now()")
    created_at: datetime = _default("now()")
