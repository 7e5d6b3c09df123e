"""The record of who changed what."""

from datetime import datetime

from sqlalchemy import Index, Text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import identity_field, now_field, org_id_field


class AuditRow(SQLModel, table=True):
    __tablename__ = "audit_entries"
    __table_args__ = (Index("audit_entries_in_order", "org_id", "id"),)

    id: int = identity_field(primary_key=True)
    org_id: int = org_id_field()
    at: datetime = now_field()
    actor: str = Field(sa_type=Text)
    action: str = Field(sa_type=Text)
    subject: str = Field(sa_type=Text)
    detail: str = Field(sa_type=Text)
    sessions: int | None
