"""Backfills."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel


class Backfill(BaseModel):
    id: UUID
    status: Literal["running", "done", "cancelled"]
    filters: dict[str, Any]
    total: int
    finished: int
    failed: int
    """How many of the finished ended as `error` or `timeout`."""
    created_at: datetime


class BackfillCount(BaseModel):
    dry_run: Literal[True]
    total: int


class BackfillList(BaseModel):
    backfills: list[Backfill]
