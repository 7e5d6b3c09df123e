"""The alerts that are on, and the outbox of their webhooks."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import ARRAY, Double, Integer, Text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, field_with_default, identity_field, now_field, org_id_field


class AlertRow(SQLModel, table=True):
    """A row is the last alert of a score. It outlives its dashboard until its end has been announced."""

    __tablename__ = "alerts"

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    org_id: int = org_id_field()
    dashboard_id: UUID
    dashboard_name: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    key: str | None = Field(sa_type=Text)
    message: str = Field(sa_type=Text)
    clear_checks: int = field_with_default("0")
    level: float | None = Field(sa_type=Double)
    fell_at: datetime | None
    lower_is_better: bool | None
    why: str | None = Field(sa_type=Text)
    started_at: datetime = now_field()
    # An ended alert is kept, so that the runs which it reported do not start another alert.
    ended_at: datetime | None


class DestinationRow(SQLModel, table=True):
    """A row is an organisation's own webhook. Its URL and the secret that signs its posts are sealed together."""

    __tablename__ = "destinations"

    id: UUID = Field(primary_key=True)
    org_id: int = org_id_field()
    shown_url: str = Field(sa_type=Text)
    sealed: bytes
    created_at: datetime = now_field()


class WebhookRow(SQLModel, table=True):
    """A row is a queued post. `destination` is a destination's id, or the digest of a URL in the environment."""

    __tablename__ = "webhooks"

    position: int = identity_field(primary_key=True)
    id: UUID = field_with_default("gen_random_uuid()")
    org_id: int = org_id_field()
    destination: bytes
    body: str = Field(sa_type=Text)
    attempts: int = field_with_default("0")
    next_attempt_at: datetime = now_field()
    created_at: datetime = now_field()


class SampleAlertRow(SQLModel, table=True):
    """A row is a dashboard's last sample alert."""

    __tablename__ = "drills"

    dashboard_id: UUID = Field(foreign_key="dashboards.id", ondelete="CASCADE", primary_key=True)
    org_id: int = org_id_field()
    asked_at: datetime = now_field()
    is_taken: bool = field_with_default("false")
    # Each destination has its HTTP status here, or null if it gave no answer.
    statuses: list[int | None] | None = Field(sa_type=ARRAY(Integer))


class TurnRow(SQLModel, table=True):
    """A row says when work that only one of the schedulers should do was last taken up."""

    __tablename__ = "turns"

    work: str = Field(sa_type=Name, primary_key=True)
    taken_at: datetime
