"""Alerts, as the API and the webhooks give them."""

from datetime import datetime
from enum import StrEnum
from uuid import UUID

from pydantic import BaseModel


class AlertKind(StrEnum):
    THRESHOLD = "threshold"
    REGRESSION = "regression"
    FAILURES = "failures"
    FAILURE_GROUP = "failure_group"


class Ending(StrEnum):
    RECOVERED = "recovered"
    TOO_LITTLE_DATA = "too_little_data"
    TURNED_OFF = "turned_off"


class Alert(BaseModel):
    id: UUID
    dashboard_id: UUID
    dashboard_name: str
    kind: AlertKind
    key: str | None
    """The key is a measure's name, or a failure group's id. An alert on several things has none."""
    message: str
    why: str | None = None
    """This is the top finding at the time when the alert started."""
    fell_at: datetime | None = None
    started_at: datetime


class AlertList(BaseModel):
    alerts: list[Alert]
