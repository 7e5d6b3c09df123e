from datetime import datetime

from sqlalchemy import Double, Text
from sqlmodel import Field, SQLModel

from runscore_store.columns import Name, org


class EvaluatorRow(SQLModel, table=True):
    """The environment's evaluator has a row too. Until a scheduler has run, it has no endpoint and is not off."""

    __tablename__ = "evaluators"

    org_id: int = org(primary_key=True)
    name: str = Field(sa_type=Name, primary_key=True)
    endpoint: str | None = Field(sa_type=Text)
    # It scores what arrives between these two. Null is no bound.
    on_since: datetime | None
    off_since: datetime | None
    inactivity_timeout_secs: float | None = Field(sa_type=Double)
    default_poll_interval_secs: float | None = Field(sa_type=Double)
    checked_at: datetime | None
    health_error: str | None = Field(sa_type=Text)
    config_error: str | None = Field(sa_type=Text)
