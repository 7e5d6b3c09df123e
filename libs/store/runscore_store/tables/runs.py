"""Sessions, their events, and the spans that will become events."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import BigInteger, CheckConstraint, Index, Text, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from runscore_contracts.jsontext import load_payload
from runscore_contracts.summaries import summarise
from runscore_domain.context_windows import context_window_of
from runscore_store.columns import SESSION_LABELS, Name, default, serial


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
        *(Index(f"sessions_by_{name}", name, "started_at", "session_id") for name in SESSION_LABELS),
        Index("sessions_unscored", "started_at", "session_id", postgresql_where=text("seen_count = 0")),
        Index(
            "sessions_stale",
            "started_at",
            "session_id",
            postgresql_where=text("seen_count > 0 AND seen_count < event_count"),
        ),
        CheckConstraint("seen_count BETWEEN 0 AND event_count", name="sessions_seen_count"),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    agent_id: str = default("''", sa_type=Name)
    environment: str = default("''", sa_type=Name)
    release: str | None = Field(sa_type=Name)
    # The rank of the event that the three fields above come from.
    origin: list[Any] | None = Field(sa_type=JSONB)
    agents: dict[str, Any] = default("'{}'::jsonb", sa_type=JSONB)
    started_at: datetime = default("now()")
    ended_at: datetime | None
    last_event_at: datetime = default("now()")
    event_count: int = default("0")
    error_count: int = default("0")
    input_tokens: int = default("0", sa_type=BigInteger)
    output_tokens: int = default("0", sa_type=BigInteger)
    payload_bytes: int = default("0", sa_type=BigInteger)

    # When the latest event arrived, on the database's clock.
    arrived_at: datetime = default("now()")
    # The latest evaluation saw the events numbered up to this.
    seen_count: int = default("0")
    earliest_unseen_at: datetime | None
    # The outbox: an `agent_end` has no job yet.
    end_waiting: bool = default("false")
    # Events came while an evaluator was set, and no job has been made for them.
    watched: bool = default("false")
    traceparent: str | None = Field(sa_type=Text)


class EventRow(SQLModel, table=True):
    """Written only under its session's lock, which stands in for a foreign key that every row would pay for."""

    __tablename__ = "events"
    __table_args__ = (
        # Equal lines have equal times, so the index that refuses a repeat also orders a transcript.
        Index("events_identity", "session_id", "ts", "fingerprint", unique=True),
        Index("events_by_time", "ts", "id"),
        *(Index(f"events_by_{name}", name, "ts", "id") for name in ("agent_id", "environment", "event_type")),
        Index(
            "events_tool_results",
            "session_id",
            postgresql_include=["tool_name", "is_error"],
            postgresql_where=text("event_type = 'tool_result'"),
        ),
        Index(
            "events_error_types", "error_type", "ts", "id", postgresql_where=text("error_type IS NOT NULL")
        ),
        Index("events_errors", "ts", "id", postgresql_where=text("is_error")),
    )

    id: int = serial(primary_key=True)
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


class TraceRow(SQLModel, table=True):
    """An OpenTelemetry trace. It lives as long as its first session, or until it proves to have none."""

    __tablename__ = "traces"
    __table_args__ = (Index("traces_waiting", "arrived_at", postgresql_where=text("waiting")),)

    trace_id: UUID = Field(primary_key=True)
    session_id: str | None = Field(
        sa_type=Name, foreign_key="sessions.session_id", ondelete="CASCADE", index=True
    )
    # Where each span that has become events was placed, as JSON. Ingest alone reads it.
    placed: str = default("'{}'", sa_type=Text)
    rooted: bool = default("false")
    waiting: bool = default("false")
    arrived_at: datetime = default("now()")


class SpanRow(SQLModel, table=True):
    """A span that has not become events yet."""

    __tablename__ = "spans"

    trace_id: UUID = Field(foreign_key="traces.trace_id", ondelete="CASCADE", primary_key=True)
    span_id: str = Field(sa_type=Name, primary_key=True)
    span: str = Field(sa_type=Text)


class FacetRow(SQLModel, table=True):
    """Each name that has been used for an agent, a model, a score and so on."""

    __tablename__ = "facets"

    kind: str = Field(sa_type=Name, primary_key=True)
    digest: UUID = Field(primary_key=True)
    value: str = Field(sa_type=Name)
