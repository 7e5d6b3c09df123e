"""Backfills: a fixed list of sessions, which are given jobs a few at a time."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import JSON, BigInteger, CheckConstraint, Text
from sqlmodel import Field, SQLModel

from runscore_store.tables import columns
from runscore_store.tables.columns import Name, field_with_default, now_field, org_id_field


class BackfillRow(SQLModel, table=True):
    __tablename__ = "backfills"
    __table_args__ = (CheckConstraint("status IN ('running', 'done', 'cancelled')", name="backfills_status"),)

    id: UUID = field_with_default("gen_random_uuid()", primary_key=True)
    org_id: int = org_id_field()
    status: str = field_with_default("'running'", sa_type=Text)
    filters: dict[str, Any] = Field(sa_type=JSON)
    created_at: datetime = now_field()
    # The position of the last evaluation that was there before the backfill began.
    last_earlier_result: int = field_with_default("0", sa_type=BigInteger)


class BackfillPartRow(SQLModel, table=True):
    """One evaluator's share of a backfill, which goes on or pauses by itself."""

    __tablename__ = "backfill_parts"

    backfill_id: UUID = Field(foreign_key="backfills.id", ondelete="CASCADE", primary_key=True)
    evaluator: str = Field(sa_type=Name, primary_key=True)
    total: int
    finished: int = field_with_default("0")
    failed: int = field_with_default("0")
    is_over: bool = field_with_default("false")
    evaluator_was_deleted: bool = field_with_default("false")
    # How many of the latest results in a row were good. A negative streak counts failures.
    streak: int = field_with_default("0")
    # How many failures in a row pause this part.
    patience: int = field_with_default("5")
    paused_at: datetime | None
    last_error: str | None = Field(sa_type=Text)
    # The last failure was the evaluator's trouble, so a call that goes well ends the pause.
    resumes_itself: bool = field_with_default("false")


class BackfillItemRow(SQLModel, table=True):
    """A job that a backfill has yet to make."""

    __tablename__ = "backfill_items"
    __table_args__ = (columns.cascading_session_key(),)

    backfill_id: UUID = Field(foreign_key="backfills.id", primary_key=True)
    evaluator: str = Field(sa_type=Name, primary_key=True)
    session_id: str = Field(sa_type=Name, primary_key=True, index=True)
    org_id: int
    # The job that is made for this item gets this as its `ignores_sample`.
    ignores_sample: bool = field_with_default("false")
