from datetime import datetime

from sqlalchemy import Identity, Text, text
from sqlmodel import Field, SQLModel


class OrgRow(SQLModel, table=True):
    __tablename__ = "orgs"

    id: int = Field(primary_key=True, sa_column_args=[Identity()])
    slug: str = Field(sa_type=Text(collation="C"), unique=True)
    name: str = Field(sa_type=Text)
    created_at: datetime = Field(sa_column_kwargs={"server_default": text("runscore_now()")})
