"""Defines the tables that hold OpenTelemetry spans until they can become events, and count those that never do."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ARRAY, BigInteger, ForeignKeyConstraint, Index, Text, text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, cascading_session_key, field_with_default, now_field


class TraceRow(SQLModel, table=True):
    """A trace's row lives as long as its first session, or until the trace proves to have no session."""

    __tablename__ = "traces"
    __table_args__ = (
        cascading_session_key(),
        Index("traces_waiting", "org_id", "arrived_at", postgresql_where=text("waiting")),
        Index(
            "traces_joining", "org_id", "joining_since", postgresql_where=text("joining_since IS NOT NULL")
        ),
        Index("traces_to_look_at", "org_id", "look_at", postgresql_where=text("look_at IS NOT NULL")),
        Index("traces_with_open_run", "org_id", "arrived_at", postgresql_where=text("open_run IS NOT NULL")),
    )

    trace_id: UUID = Field(primary_key=True)
    org_id: int = Field(primary_key=True)
    session_id: str | None = Field(sa_type=Name, index=True)
    # This JSON says where each span that has become events was placed. Only ingest reads it.
    placed: str = field_with_default("'{}'", sa_type=Text)
    # If this is true, the places have rows of their own and `placed` has only a few.
    has_places: bool = field_with_default("false")
    rooted: bool = field_with_default("false")
    waiting: bool = field_with_default("false")
    arrived_at: datetime = now_field()
    # This is set while a trace that has a root waits a little for its logs or its caller.
    joining_since: datetime | None
    # This is set when the held spans have changed since they were last looked at. A look sets the fields below.
    look_at: datetime | None
    held_bytes: int = field_with_default("0", sa_type=BigInteger)
    # This JSON sums up the run that the held spans are part of, if they are part of one.
    open_run: str | None = Field(sa_type=Text)
    # This JSON names the events that have been stored of spans that are still held.
    stored_early: str = field_with_default("'[]'", sa_type=Text)
    # This JSON says how many of the held spans are counted in `unread_senders`, by sender.
    counted_unread: str = field_with_default("'[]'", sa_type=Text)


def _foreign_key_to_trace() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(
        ["trace_id", "org_id"], ["traces.trace_id", "traces.org_id"], ondelete="CASCADE"
    )


class PlaceRow(SQLModel, table=True):
    """Holds where a span was placed, for a trace that has too many places to rewrite with each batch."""

    __tablename__ = "places"
    __table_args__ = (_foreign_key_to_trace(), Index("places_by_parent", "parent_id", "trace_id"))

    trace_id: UUID = Field(primary_key=True)
    org_id: int = Field(primary_key=True)
    span_id: str = Field(sa_type=Name, primary_key=True)
    parent_id: str = Field(sa_type=Name)
    place: str = Field(sa_type=Text)


class SpanRow(SQLModel, table=True):
    """Holds a span that has not become events yet."""

    __tablename__ = "spans"
    __table_args__ = (_foreign_key_to_trace(),)

    trace_id: UUID = Field(primary_key=True)
    org_id: int = Field(primary_key=True)
    span_id: str = Field(sa_type=Name, primary_key=True)
    span: str = Field(sa_type=Text)


class UnreadSenderRow(SQLModel, table=True):
    """Counts one sender's spans that made no session."""

    __tablename__ = "unread_senders"

    org_id: int = Field(primary_key=True)
    service_name: str = Field(sa_type=Name, primary_key=True)
    scope_name: str = Field(sa_type=Name, primary_key=True)
    spans: int = Field(sa_type=BigInteger)
    attribute_names: list[str] = Field(sa_type=ARRAY(Text))
    looks_like_an_agent: bool
    first_seen_at: datetime = now_field()
    last_seen_at: datetime = now_field()
