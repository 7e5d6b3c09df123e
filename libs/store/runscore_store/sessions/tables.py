from datetime import datetime
from typing import Any

from sqlalchemy import ARRAY, BigInteger, DateTime, Index, Text, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, goes_with_its_session, list_index, now, serial


class SessionRow(SQLModel, table=True):
    """What a session's events add up to. Only ingest writes it."""

    __tablename__ = "sessions"
    __table_args__ = (
        list_index("sessions_by_start", "started_at", "started_at", "session_id"),
        list_index("sessions_by_agent_id", "started_at", "agent_id", "started_at", "session_id"),
        list_index("sessions_by_environment", "started_at", "environment", "started_at", "session_id"),
        list_index("sessions_by_release", "started_at", "release", "started_at", "session_id"),
        list_index(
            "sessions_by_task_id",
            "started_at",
            "task_id",
            "started_at",
            "session_id",
            only="task_id IS NOT NULL",
        ),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    agent_id: str = default("''", sa_type=Name)
    environment: str = default("''", sa_type=Name)
    release: str | None = Field(sa_type=Name)
    # The rank of the event that the three fields above come from.
    naming_rank: list[Any] | None = Field(sa_type=JSONB)
    # Empty once they are so many that each has a row.
    agents: dict[str, Any] = default("'{}'::jsonb", sa_type=JSONB)
    started_at: datetime = now()
    ended_at: datetime | None
    last_event_at: datetime = now()
    event_count: int = default("0")
    error_count: int = default("0")
    input_tokens: int = default("0", sa_type=BigInteger)
    output_tokens: int = default("0", sa_type=BigInteger)
    payload_bytes: int = default("0", sa_type=BigInteger)
    user_id: str | None = Field(sa_type=Name)
    # The time of the event that it comes from.
    user_named_at: datetime | None
    task_id: str | None = Field(sa_type=Name)
    task_named_at: datetime | None
    wordless_calls: int = default("0")
    cut_spans: int = default("0")
    traced_calls: int | None
    # When the latest event came, on the database's clock.
    arrived_at: datetime = now()


def _of_own_agents(name: str, *columns: str, **options: Any) -> Index:
    return Index(name, *columns, postgresql_where=text("NOT has_parent"), **options)


class AgentRow(SQLModel, table=True):
    """One of the many agents of a session."""

    __tablename__ = "session_agents"
    __table_args__ = (
        goes_with_its_session(),
        _of_own_agents("session_agents_by_parent", "parents", postgresql_using="gin"),
        _of_own_agents("session_agents_by_end", "session_id", "org_id", "ended_at"),
        _of_own_agents("session_agents_by_number", "session_id", "org_id", "end_number"),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    agent_id: str = Field(sa_type=Name, primary_key=True)
    event_count: int
    parents: list[str] = Field(sa_type=ARRAY(Text))
    ended_at: datetime | None
    end_number: int
    has_parent: bool


class DeletedRowsRow(SQLModel, table=True):
    """Where the events or the evaluations of one deletion stood in their list, for a cursor that names one."""

    __tablename__ = "deleted_rows"

    position: int = serial(primary_key=True)
    org_id: int
    kind: str = Field(sa_type=Name)
    lowest: int = Field(sa_type=BigInteger)
    highest: int = Field(sa_type=BigInteger)
    ids: list[int] = Field(sa_type=ARRAY(BigInteger))
    times: list[datetime] = Field(sa_type=ARRAY(DateTime(timezone=True)))
    deleted_at: datetime = now()
