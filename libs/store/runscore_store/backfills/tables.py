from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, CheckConstraint, Text
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, default, goes_with_its_session, now, org


class BackfillRow(SQLModel, table=True):
    __tablename__ = "backfills"
    __table_args__ = (CheckConstraint("status IN ('running', 'done', 'cancelled')", name="backfills_status"),)

    id: UUID = default("gen_random_uuid()", primary_key=True)
    org_id: int = org()
    status: str = default("'running'", sa_type=Text)
    filters: dict[str, Any] = Field(sa_type=JSON)
    total: int = default("0")
    # Items that have been given their job.
    started: int = default("0")
    created_at: datetime = now()


class BackfillItemRow(SQLModel, table=True):
    """A job that a backfill has yet to make."""

    __tablename__ = "backfill_items"
    __table_args__ = (goes_with_its_session(),)

    backfill_id: UUID = Field(foreign_key="backfills.id", primary_key=True)
    evaluator: str = Field(sa_type=Name, primary_key=True)
    session_id: str = Field(sa_type=Name, primary_key=True, index=True)
    org_id: int
