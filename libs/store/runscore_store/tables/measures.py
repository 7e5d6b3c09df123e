"""The definitions of measures."""

from typing import Any

from sqlalchemy import JSON
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, org_id_field


class MeasureRow(SQLModel, table=True):
    """What a person has set. What an evaluator declares is in its own row."""

    __tablename__ = "measures"

    org_id: int = org_id_field(primary_key=True)
    name: str = Field(sa_type=Name, primary_key=True)
    definition: dict[str, Any] = Field(sa_type=JSON)
