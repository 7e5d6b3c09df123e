"""The tallies, which make large aggregates quick."""

from datetime import datetime
from decimal import Decimal

from sqlalchemy import BigInteger, Double, Index, Numeric, Text
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, field_with_default, identity_field


class TallyRow(SQLModel, table=True):
    """Sums over one evaluator's results of an hour or a day. `tallies.py` says how they stay exact."""

    __tablename__ = "tallies"
    __table_args__ = (Index("tallies_by_time", "org_id", "time_field", "by_hour", "ts"),)

    position: int = identity_field(primary_key=True)
    org_id: int
    evaluator: str = Field(sa_type=Name)
    ts: datetime
    size: int = Field(sa_type=BigInteger)
    bin: float | None = Field(sa_type=Double)
    low: float | None = Field(sa_type=Double)
    high: float | None = Field(sa_type=Double)
    by_hour: bool
    is_latest: bool
    is_extra: bool = field_with_default("false")
    time_field: str = Field(sa_type=Name)
    environment: str = Field(sa_type=Name)
    # A row counts either the evaluations that have a status, or the values of a score.
    status: str | None = Field(sa_type=Text)
    key: str | None = Field(sa_type=Name)
    total: Decimal | None = Field(sa_type=Numeric)


class StaleDayRow(SQLModel, table=True):
    """A trigger adds these for each statement that changes evaluations. Nothing is unique, so no writer waits."""

    __tablename__ = "stale_days"

    position: int = identity_field(primary_key=True)
    org_id: int
    time_field: str = Field(sa_type=Name)
    day: datetime
