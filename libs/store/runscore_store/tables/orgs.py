"""Organisations. Every other row belongs to one."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Identity, Text, text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlmodel import Field, SQLModel


class OrgRow(SQLModel, table=True):
    __tablename__ = "orgs"

    id: int = Field(primary_key=True, sa_column_args=[Identity()])
    slug: str = Field(sa_type=Text(collation="C"), unique=True)
    name: str = Field(sa_type=Text)
    created_at: datetime = Field(sa_column_kwargs={"server_default": text("runscore_now()")})
    retention_days: int | None
    redact: list[str] = Field(sa_type=ARRAY(Text), sa_column_kwargs={"server_default": text("'{}'")})
    # A user's id that redaction would mask is stored as a hash under this key.
    user_key: UUID = Field(sa_column_kwargs={"server_default": text("gen_random_uuid()")})
    prices: dict[str, Any] = Field(sa_type=JSONB, sa_column_kwargs={"server_default": text("'{}'")})
    # This is the last time at which no session past its retention was left.
    pruned_at: datetime | None
    # The row stays, with a slug that nothing can name, until its sessions have been removed.
    deleted_at: datetime | None
