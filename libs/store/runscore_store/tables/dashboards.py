"""Saved dashboards."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, Text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import field_with_default, now_field, org_id_field


class DashboardRow(SQLModel, table=True):
    __tablename__ = "dashboards"

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    org_id: int = org_id_field()
    name: str = Field(sa_type=Text)
    description: str | None = Field(sa_type=Text)
    definition: dict[str, Any] = Field(sa_type=JSON)
    created_at: datetime = now_field()
    updated_at: datetime = now_field()
