"""Evaluations, and the jobs that lead to them."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field, computed_field

from runscore_contracts.states import EvaluationStatus, JobStatus, Trigger


class Usage(BaseModel):
    """Of a judge's calls."""

    input_tokens: int
    output_tokens: int
    cost_usd: float | None = None
    """The cost is null if the model's price is not known."""
    model: str = Field(default="", exclude=True)
    as_stated: dict[str, Any] = Field(default={}, exclude=True)
    """This holds all that the provider stated, as `usage.read_usage` gives it, until the call is priced."""


class Evaluation(BaseModel):
    evaluation_id: UUID
    evaluator: str
    session_id: str
    agent_id: str
    environment: str
    release: str | None
    status: EvaluationStatus
    scores: dict[str, Any] | None
    reasoning: dict[str, Any] | None
    summary: str | None
    error: str | None
    attempt_count: int
    duration_ms: int
    completed_at: datetime
    evaluator_version: str | None
    event_count: int
    trigger: Trigger
    started_at: datetime

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> UUID:
        return self.evaluation_id

    @computed_field  # type: ignore[prop-decorator]
    @property
    def created_at(self) -> datetime:
        return self.completed_at


class EvaluationPage(BaseModel):
    evaluations: list[Evaluation]
    next_cursor: int | None


class Job(BaseModel):
    id: UUID
    evaluator: str
    session_id: str
    status: JobStatus
    trigger: Trigger
    attempt_count: int
    next_attempt_at: datetime
    last_error: str | None
    created_at: datetime


class JobPage(BaseModel):
    jobs: list[Job]
    next_cursor: int | None


class Queued(BaseModel):
    session_id: str
    status: Literal["queued"]
