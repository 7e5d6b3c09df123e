"""Background work that keeps failing, kept where the service that `doctor` asks can read it."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import Text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, field_with_default, now_field


class FaultRow(SQLModel, table=True):
    __tablename__ = "faults"

    process: UUID = Field(primary_key=True)
    work: str = Field(sa_type=Name, primary_key=True)
    org_id: int = field_with_default("0", primary_key=True)
    cause: str = Field(sa_type=Text)
    fix: str = Field(sa_type=Text)
    since: datetime
    seen_at: datetime = now_field()
