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
    """The evaluations whose session or evaluator was deleted. The count is known only at the end."""
    reason: str | None
    """Why the backfill is paused, or why one evaluator's part of it is."""
    evaluators: dict[str, BackfillPart]
    created_at: datetime


class Estimate(BaseModel):
    total: int
    input_tokens: int | None = None
    cost_usd: float | None = None
    """A judge's cost, estimated from a few of the sessions. It is null if the model's price is not known."""


class BackfillCount(BaseModel):
    dry_run: Literal[True]
    total: int
    evaluators: dict[str, Estimate]


class BackfillList(BaseModel):
    backfills: list[Backfill]
