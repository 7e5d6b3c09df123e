"""Keys, sign-ins, dashboards and alerts."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import ARRAY, JSON, Text
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, serial


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"

    id: UUID = default("gen_random_uuid()", primary_key=True)
    name: str = Field(sa_type=Name, unique=True)
    # SHA-256 of the secret, which is long and random, so a slow hash would add nothing. The bootstrap
    # admin's row has none: that secret lives in the environment.
    digest: bytes | None = Field(unique=True)
    permissions: list[str] = Field(sa_type=ARRAY(Text))
    created_at: datetime = default("now()")
    revoked_at: datetime | None
    expires_at: datetime | None


class SignInRow(SQLModel, table=True):
    """A browser's cookie, or a link that can be used once. It works only while its key's secret does."""

    __tablename__ = "sign_ins"

    digest: bytes = Field(primary_key=True)
    key_digest: bytes
    is_link: bool
    expires_at: datetime = Field(index=True)


class DashboardRow(SQLModel, table=True):
    __tablename__ = "dashboards"

    id: UUID = default("gen_random_uuid()", primary_key=True)
    name: str = Field(sa_type=Text)
    description: str | None = Field(sa_type=Text)
    definition: dict[str, Any] = Field(sa_type=JSON)
    created_at: datetime = default("now()")
    updated_at: datetime = default("now()")


class AlertRow(SQLModel, table=True):
    """An alert that has started and not ended. It outlives its dashboard until its end has been announced."""

    __tablename__ = "alerts"

    id: UUID = default("gen_random_uuid()", primary_key=True)
    dashboard_id: UUID
    dashboard_name: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    key: str | None = Field(sa_type=Text)
    message: str = Field(sa_type=Text)
    clear_checks: int = default("0")
    started_at: datetime = default("now()")


class WebhookRow(SQLModel, table=True):
    """The outbox of alerts. `destination` is a digest, because a webhook's URL is a secret."""

    __tablename__ = "webhooks"

    position: int = serial(primary_key=True)
    id: UUID = default("gen_random_uuid()")
    destination: bytes
    body: str = Field(sa_type=Text)
    attempts: int = default("0")
    next_attempt_at: datetime = default("now()")
    created_at: datetime = default("now()")
