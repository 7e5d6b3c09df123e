"""Defines the table of the names in use, which saves a list of names from scanning the events."""

from uuid import UUID

from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name


class FacetRow(SQLModel, table=True):
    """Holds one name that has been used for an agent, a model, a score and so on."""

    __tablename__ = "facets"

    org_id: int = Field(primary_key=True)
    kind: str = Field(sa_type=Name, primary_key=True)
    digest: UUID = Field(primary_key=True)
    value: str = Field(sa_type=Name)
