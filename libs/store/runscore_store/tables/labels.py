"""Labels, the reviews that gather them, and their pairing with scores."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Double, Index, Text, UniqueConstraint, func, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlmodel import Field, SQLModel

from runscore_store.tables.columns import Name, cascading_session_key, identity_field, now_field, org_id_field


class LabelRow(SQLModel, table=True):
    """A label may arrive before its session, so no foreign key ties it to one."""

    __tablename__ = "labels"
    __table_args__ = (
        UniqueConstraint("session_id", "org_id", "key", "author"),
        Index("labels_by_key", "org_id", "key", "id"),
        Index(
            "labels_awaiting", "org_id", "awaited_trace", postgresql_where=text("awaited_trace IS NOT NULL")
        ),
    )

    id: int = identity_field(primary_key=True)
    org_id: int
    session_id: str = Field(sa_type=Name)
    # While a label waits for the trace that it names, that trace's id is also its `session_id`.
    awaited_trace: UUID | None
    key: str = Field(sa_type=Name)
    author: str = Field(sa_type=Name)
    value: Any = Field(sa_type=JSONB, nullable=False)
    # This is what the value counts as. It is null for a text, and for a value that its key's definition does not take.
    number: float | None = Field(sa_type=Double)
    comment: str | None = Field(sa_type=Text)
    source: str = Field(sa_type=Text)
    random: bool
    # These two columns hold the answer given when the session was drawn at random, and the slice it was drawn from. A
    # later label that was not drawn leaves them, or reviewing disagreements would bend the corrected rate to the judge.
    drawn: float | None = Field(sa_type=Double)
    slice: dict[str, Any] | None = Field(sa_type=JSONB)
    # These two say when that draw was made, and what each evaluator that had filters then covered.
    drawn_at: datetime | None
    evaluator_filters: dict[str, Any] | None = Field(sa_type=JSONB)
    updated_at: datetime = now_field()


DRAWN_AT = func.coalesce(LabelRow.drawn_at, LabelRow.updated_at)


class LabelKeyRow(SQLModel, table=True):
    """A row holds a `runscore_domain.labels.definitions.DefinedKey`."""

    __tablename__ = "label_keys"

    org_id: int = org_id_field(primary_key=True)
    key: str = Field(sa_type=Name, primary_key=True)
    kind: str = Field(sa_type=Text)
    low: float | None = Field(sa_type=Double)
    high: float | None = Field(sa_type=Double)
    defined_by: str = Field(sa_type=Text)


class CheckRow(SQLModel, table=True):
    """A row names the labels that a score is compared with, where those are not the labels of the score's own key."""

    __tablename__ = "checks"

    org_id: int = org_id_field(primary_key=True)
    score: str = Field(sa_type=Name, primary_key=True)
    label: str = Field(sa_type=Name)
    threshold: float | None = Field(sa_type=Double)
    label_threshold: float | None = Field(sa_type=Double)


class ReviewRow(SQLModel, table=True):
    __tablename__ = "reviews"

    id: UUID = Field(primary_key=True)
    org_id: int = org_id_field()
    key: str = Field(sa_type=Name)
    question: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    score: str | None = Field(sa_type=Name)
    draw: str = Field(sa_type=Text)
    slice: dict[str, Any] = Field(sa_type=JSONB)
    evaluator_filters: dict[str, Any] | None = Field(sa_type=JSONB)
    created_at: datetime = now_field()


class ReviewItemRow(SQLModel, table=True):
    __tablename__ = "review_items"
    __table_args__ = (cascading_session_key(), Index("review_items_by_session", "session_id", "org_id"))

    review_id: UUID = Field(foreign_key="reviews.id", ondelete="CASCADE", primary_key=True)
    place: int = Field(primary_key=True)
    org_id: int
    session_id: str = Field(sa_type=Name)
    # For each author this holds the `state`, its time `at`, and for an undo the label that the answer replaced.
    turns: dict[str, Any] = Field(sa_type=JSONB)
