"""Defines the table of the names in use, which saves a list of names from scanning the events."""

from uuid import UUID

from sqlalchemy import Index, text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name


class FacetRow(SQLModel, table=True):
    """Holds one name that has been used for an agent, a model, a score and so on."""

    __tablename__ = "facets"
    __table_args__ = (
        Index("facets_in_doubt", "org_id", "doubt", postgresql_where=text("doubt IS NOT NULL")),
    )

    org_id: int = Field(primary_key=True)
    kind: str = Field(sa_type=Name, primary_key=True)
    digest: UUID = Field(primary_key=True)
    value: str = Field(sa_type=Name)
    # Each deletion of a session that used the name sets this to a new value, until a sweep or a writer clears it.
    doubt: UUID | None
