"""Defines the tables that hold events as they were sent."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Index, Text, UniqueConstraint, func
from sqlalchemy.dialects.postgresql import INT4MULTIRANGE
from sqlmodel import Field, SQLModel

from runscore_contracts.jsontext import parse_payload
from runscore_contracts.summaries import one_line_event_summary
from runscore_domain.context_windows import ContextUsage
from runscore_store.tables.columns import Name, identity_field, list_index


class EventRow(SQLModel, table=True):
    """An event is written only under its session's lock, which saves every row the cost of a foreign key."""

    __tablename__ = "events"
    __table_args__ = (
        # Equal lines have equal times, so the index that refuses a repeat also orders a transcript.
        Index("events_identity", "session_id", "org_id", "ts", "fingerprint", unique=True),
        list_index("events_by_time", "ts", "ts", "id"),
        list_index("events_by_agent_id", "ts", "agent_id", "ts", "id"),
        list_index("events_by_environment", "ts", "environment", "ts", "id"),
        list_index("events_by_event_type", "ts", "event_type", "ts", "id"),
        list_index(
            "events_tool_results",
            "ts",
            "ts",
            only="event_type = 'tool_result'",
            postgresql_include=["session_id", "tool_name", "is_error"],
        ),
        list_index("events_error_types", "ts", "error_type", "ts", "id", only="error_type IS NOT NULL"),
        list_index("events_errors", "ts", "ts", "id", only="is_error"),
    )

    id: int = identity_field(primary_key=True)
    org_id: int
    ts: datetime
    fingerprint: UUID
    # Events are numbered from 1 within their session. Unlike `id`, the number follows the order of commits.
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
    # This pairs a call with its result. It is `tool_call_id`, `hook_id`, or a model call's `model_call_id` or
    # `span_id`.
    call_id: str | None = Field(sa_type=Name)
    # Loops are found by this checksum of a tool call's input or result.
    gist: int | None
    # The payload is text, because `jsonb` refuses \u0000 and reorders keys.
    payload: str = Field(sa_type=Text)
    # If the payload has gaps, these two hold its size as it was sent and the parts that go in the gaps.
    whole_size: int | None
    part_numbers: Any = Field(sa_type=INT4MULTIRANGE, nullable=True)

    @property
    def summary(self) -> str:
        return one_line_event_summary(self.event_type, parse_payload(self.payload))

    @property
    def usage(self) -> ContextUsage:
        return ContextUsage(self.model, self.input_tokens, self.output_tokens, self.stated_window)

    @property
    def context_window(self) -> int | None:
        return self.usage.context_window

    @property
    def context_fill(self) -> float | None:
        return self.usage.context_fill


class PartRow(SQLModel, table=True):
    """Holds a message, `system` or `tools` of a session's model requests. It is written under the session's lock."""

    __tablename__ = "parts"
    __table_args__ = (UniqueConstraint("session_id", "org_id", "digest"),)

    session_id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    number: int = Field(primary_key=True)
    digest: bytes
    text: str = Field(sa_type=Text)


WHOLE_SIZE = func.coalesce(EventRow.whole_size, func.octet_length(EventRow.payload))
