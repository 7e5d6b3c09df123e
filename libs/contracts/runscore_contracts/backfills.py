"""Backfills. What they count is evaluations: a session once for each evaluator that is to score it."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel


class BackfillPart(BaseModel):
    total: int
    finished: int
    failed: int
    """How many of the finished ended as `error` or `timeout`."""


class Backfill(BackfillPart):
    id: UUID
    status: Literal["running", "paused", "done", "cancelled"]
    filters: dict[str, Any]
    skipped: int
    """Known at the end: those whose session or evaluator was deleted."""
    reason: str | None
    """Why it is paused, or why an evaluator's part of it is."""
    evaluators: dict[str, BackfillPart]
    created_at: datetime


class Estimate(BaseModel):
    total: int
    input_tokens: int | None = None
    cost_usd: float | None = None
    """A judge's, from a few of the sessions. The cost is null if the model's price is not known."""


class BackfillCount(BaseModel):
    dry_run: Literal[True]
    total: int
    evaluators: dict[str, Estimate]


class BackfillList(BaseModel):
    backfills: list[Backfill]
