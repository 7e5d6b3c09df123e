"""Backfills. What they count is evaluations: a session once for each evaluator that is to score it."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel

from runscore_contracts.money import format_dollars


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
    """The evaluations whose session was deleted, or whose evaluator was deleted or narrowed. It is known at the end."""
    reason: str | None
    """Why the backfill, or one evaluator's part of it, is paused or was cut short."""
    evaluators: dict[str, BackfillPart]
    created_at: datetime


class EstimateBasis(StrEnum):
    """Where an estimate has the judge's use of tokens from."""

    THIS_RUBRIC = "this_rubric"
    OTHER_RUBRIC = "other_rubric"
    GUESS = "guess"


class Estimate(BaseModel):
    """Only a judge has more than the total."""

    total: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    """A judge's cost, estimated from a few of the sessions. It is null if the model's price is not known."""
    lowest_cost_usd: float | None = None
    highest_cost_usd: float | None = None
    """The cost is likely to lie between these two. A guess has no such range."""
    basis: EstimateBasis | None = None
    measured_calls: int = 0
    """How many real calls of the judge's model, from trials and from results, the estimate rests on."""

    @property
    def certainty(self) -> str:
        """Says in a sentence how sure a judge's estimate is."""
        if not self.measured_calls:
            return "This is a guess, and a reasoning model may cost several times as much. Try the judge to measure it."
        calls = "1 real call" if self.measured_calls == 1 else f"{self.measured_calls} real calls"
        rubric = " with another rubric" if self.basis is EstimateBasis.OTHER_RUBRIC else ""
        if self.lowest_cost_usd is None:
            return f"This goes by {calls}{rubric}."
        likely = f"{format_dollars(self.lowest_cost_usd)} to {format_dollars(self.highest_cost_usd)}"
        return f"Likely {likely}, going by {calls}{rubric}."


class BackfillCount(BaseModel):
    dry_run: Literal[True]
    total: int
    evaluators: dict[str, Estimate]


class BackfillList(BaseModel):
    backfills: list[Backfill]
