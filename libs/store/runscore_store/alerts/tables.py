from datetime import datetime
from uuid import UUID

from sqlalchemy import Text
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, now, org, serial


class AlertRow(SQLModel, table=True):
    """An alert that has started and not ended. It outlives its dashboard until its end has been announced."""

    __tablename__ = "alerts"

    id: UUID = default("gen_random_uuid()", primary_key=True)
    org_id: int = org()
    dashboard_id: UUID
    dashboard_name: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    key: str | None = Field(sa_type=Text)
    message: str = Field(sa_type=Text)
    clear_checks: int = default("0")
    started_at: datetime = now()


class WebhookRow(SQLModel, table=True):
    """The outbox of alerts. `destination` is a digest, because a webhook's URL is a secret."""

    __tablename__ = "webhooks"

    position: int = serial(primary_key=True)
    id: UUID = default("gen_random_uuid()")
    org_id: int = org()
    destination: bytes
    body: str = Field(sa_type=Text)
    attempts: int = default("0")
    next_attempt_at: datetime = now()
    created_at: datetime = now()


class TurnRow(SQLModel, table=True):
    """When work that only one of the schedulers should do was last taken up."""

    __tablename__ = "turns"

    work: str = Field(sa_type=Name, primary_key=True)
    taken_at: datetime
