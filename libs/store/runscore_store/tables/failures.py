"""Defines the table of failure groups. Each session's own row says which groups the session has."""

from datetime import datetime

from sqlalchemy import CheckConstraint, Text
from sqlmodel import Field, SQLModel

from runscore_contracts.causes import FailureKind
from runscore_domain.failures import FailureSignature
from runscore_store.tables.columns import Name, field_with_default


class FailureGroupRow(SQLModel, table=True):
    __tablename__ = "failure_groups"
    __table_args__ = (
        CheckConstraint("state IN ('open', 'resolved', 'muted')", name="failure_groups_state"),
        CheckConstraint(
            "(state = 'resolved') = (resolved_up_to IS NOT NULL)", name="failure_groups_resolved"
        ),
    )

    id: str = Field(sa_type=Name, primary_key=True)
    org_id: int = Field(primary_key=True)
    kind: str = Field(sa_type=Text)
    tool: str | None = Field(sa_type=Name)
    error_type: str | None = Field(sa_type=Name)
    title: str = Field(sa_type=Text)
    first_seen: datetime
    first_release: str | None = Field(sa_type=Name)
    state: str = field_with_default("'open'", sa_type=Text)
    # This is the start of the newest session that had the failure when the group was resolved.
    resolved_up_to: datetime | None
    returned_at: datetime | None
    # The failure counts as having returned only in sessions that started after this time.
    returned_after: datetime | None

    @property
    def fault(self) -> FailureSignature:
        return FailureSignature(FailureKind(self.kind), self.tool, self.error_type, self.title)
