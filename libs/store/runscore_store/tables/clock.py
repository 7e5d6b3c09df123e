"""The clock's last reading, by which a scheduler notices that the clock has been set back."""

from datetime import datetime

from sqlalchemy import CheckConstraint
from sqlmodel import SQLModel

from runscore_store.tables.columns import field_with_default


class ClockReadingRow(SQLModel, table=True):
    __tablename__ = "clock_reading"
    __table_args__ = (CheckConstraint("is_only_row", name="clock_reading_one_row"),)

    is_only_row: bool = field_with_default("true", primary_key=True)
    read_at: datetime
