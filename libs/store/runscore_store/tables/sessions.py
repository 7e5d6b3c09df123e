"""Sessions: what their events add up to."""

from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Index, bindparam, case, cast, func, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import ARRAY, BigInteger, DateTime, Double, Numeric, Text
from sqlmodel import Field, SQLModel, col

from runscore_contracts.dimensions import write_trait
from runscore_store.tables import columns
from runscore_store.tables.columns import Name, field_with_default, identity_field, now_field

UNEXAMINED = "has_profile AND NOT is_examined AND set_aside_at IS NULL"
NO_PROFILE = "NOT has_profile AND set_aside_at IS NULL"
SET_ASIDE = "set_aside_at IS NOT NULL"
HAS_HISTORY = "history_tail > 0"


def _start_index(name: str, *leading: str, only: str | None = None) -> Index:
    return columns.list_index(name, "started_at", *leading, "started_at", "session_id", only=only)


class SessionRow(SQLModel, table=True):
    """What a session's events add up to. Only ingest writes it."""

    __tablename__ = "sessions"
    __table_args__ = (
        _start_index("sessions_by_start"),
        _start_index("sessions_by_agent_id", "agent_id"),
        _start_index("sessions_by_environment", "environment"),
        _start_index("sessions_by_release", "release"),
        _start_index("sessions_by_task_id", "task_id", only="task_id IS NOT NULL"),
        columns.list_index("sessions_by_user_id", "started_at", "user_id", only="user_id IS NOT NULL"),
        Index("sessions_by_trait", "traits", postgresql_using="gin"),
        Index("sessions_unexamined", "org_id", postgresql_where=text(UNEXAMINED)),
        Index("sessions_without_profile", "org_id", "started_at", postgresql_where=text(NO_PROFILE)),
        Index("sessions_set_aside", "org_id", postgresql_where=text(SET_ASIDE)),
        Index("sessions_with_history", "org_id", "started_at", postgresql_where=text(HAS_HISTORY)),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    agent_id: str = field_with_default("''", sa_type=Name)
    environment: str = field_with_default("''", sa_type=Name)
    release: str | None = Field(sa_type=Name)
    # The rank of the event that the three fields above come from.
    naming_rank: list[Any] | None = Field(sa_type=JSONB)
    # Empty once they are so many that each has a row.
    agents: dict[str, Any] = field_with_default("'{}'::jsonb", sa_type=JSONB)
    started_at: datetime = now_field()
    ended_at: datetime | None
    last_event_at: datetime = now_field()
    event_count: int = field_with_default("0")
    error_count: int = field_with_default("0")
    input_tokens: int = field_with_default("0", sa_type=BigInteger)
    output_tokens: int = field_with_default("0", sa_type=BigInteger)
    cached_input_tokens: int = field_with_default("0", sa_type=BigInteger)
    payload_bytes: int = field_with_default("0", sa_type=BigInteger)
    user_id: str | None = Field(sa_type=Name)
    task_id: str | None = Field(sa_type=Name)
    # From here to `has_profile`, these are `runscore_domain.profiles.Profile`.
    openings: dict[str, Any] = field_with_default("'{}'::jsonb", sa_type=JSONB)
    goal: str | None = Field(sa_type=Text)
    goal_digest: int | None = Field(sa_type=BigInteger)
    goal_rank: list[Any] | None = Field(sa_type=JSONB)
    outcome: str | None = Field(sa_type=Name)
    tool_uses: int = field_with_default("0")
    tool_results: int = field_with_default("0")
    cost_usd: Decimal | None = Field(sa_type=Numeric)
    unpriced_calls: int = field_with_default("0")
    usage_by_model: dict[str, Any] = field_with_default("'{}'::jsonb", sa_type=JSONB)
    traits: list[str] = field_with_default("'{}'::text[]", sa_type=ARRAY(Name()))
    failures: dict[str, Any] = field_with_default("'{}'::jsonb", sa_type=JSONB)
    has_reply_text: bool = field_with_default("false")
    silent_calls: int = field_with_default("0")
    unread_attributes: list[str] = field_with_default("'{}'::text[]", sa_type=ARRAY(Text))
    is_examined: bool = field_with_default("false")
    has_profile: bool = field_with_default("false")
    wordless_calls: int = field_with_default("0")
    cut_spans: int = field_with_default("0")
    traced_calls: int | None
    history_tail: int = field_with_default("0")
    is_imported: bool = field_with_default("false")
    # When the background work on the profile last failed. Nothing waits for such a session.
    set_aside_at: datetime | None
    # When the latest live event came, or else the first event, on the database's clock.
    arrived_at: datetime = now_field()


_TOOL_CALLS = func.greatest(SessionRow.tool_uses, SessionRow.tool_results)
_TOOK = func.coalesce(SessionRow.ended_at, SessionRow.last_event_at) - SessionRow.started_at

MEASURED: dict[str, ColumnElement[Any]] = {
    "run/cost_usd": cast(SessionRow.cost_usd, Double),
    "run/duration_secs": func.date_part("epoch", _TOOK, type_=Double),
    "run/input_tokens": cast(SessionRow.input_tokens, Double),
    "run/output_tokens": cast(SessionRow.output_tokens, Double),
    "run/cached_input_tokens": cast(SessionRow.cached_input_tokens, Double),
    "run/tool_calls": cast(case((col(SessionRow.has_profile), _TOOL_CALLS)), Double),
    "run/errors": cast(SessionRow.error_count, Double),
}
"""The measures of a run. Each has an index, for sorting."""

for _name, _value in MEASURED.items():
    columns.list_index(f"sessions_by_{_name.removeprefix('run/')}", "started_at", _value, "started_at")


def has_any_trait(name: str, values: Iterable[str], traits: Any = SessionRow.traits) -> ColumnElement[bool]:
    return col(traits).bool_op("&&")(
        bindparam(None, [write_trait(name, value) for value in values], ARRAY(Text))
    )


def _own_agents_index(name: str, *keys: str, **options: Any) -> Index:
    return Index(name, *keys, postgresql_where=text("NOT has_parent"), **options)


class AgentRow(SQLModel, table=True):
    """One of the many agents of a session."""

    __tablename__ = "session_agents"
    __table_args__ = (
        columns.cascading_session_key(),
        _own_agents_index("session_agents_by_parent", "parents", postgresql_using="gin"),
        _own_agents_index("session_agents_by_end", "session_id", "org_id", "ended_at"),
        _own_agents_index("session_agents_by_number", "session_id", "org_id", "end_number"),
    )

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    agent_id: str = Field(sa_type=Name, primary_key=True)
    event_count: int
    parents: list[str] = Field(sa_type=ARRAY(Text))
    ended_at: datetime | None
    end_number: int
    outcome: str | None = Field(sa_type=Text)
    has_parent: bool


class DeletedRowsRow(SQLModel, table=True):
    """Where the events or the evaluations of one deletion stood in their list, for a cursor that names one."""

    __tablename__ = "deleted_rows"

    position: int = identity_field(primary_key=True)
    org_id: int
    kind: str = Field(sa_type=Name)
    lowest: int = Field(sa_type=BigInteger)
    highest: int = Field(sa_type=BigInteger)
    ids: list[int] = Field(sa_type=ARRAY(BigInteger))
    times: list[datetime] = Field(sa_type=ARRAY(DateTime(timezone=True)))
    deleted_at: datetime = now_field()
