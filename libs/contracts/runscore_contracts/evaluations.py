"""Evaluations, and the jobs that lead to them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from uuid import NAMESPACE_OID, UUID, uuid5

from pydantic import BaseModel, BeforeValidator, Field, computed_field, model_validator

from runscore_contracts.events import Refusal
from runscore_contracts.fields import Id, Text, Time
from runscore_contracts.states import EvaluationStatus, JobStatus, Trigger

MOST_EVALUATIONS_A_REQUEST = 5000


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


def _as_uuid(value: object) -> object:
    """Any other id stands for a UUID that is made from it."""
    if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
        return value
    try:
        return UUID(str(value))
    except ValueError:
        return uuid5(NAMESPACE_OID, str(value))


def _number_as_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


class NewEvaluation(BaseModel, extra="forbid", hide_input_in_errors=True):
    """A result that was made elsewhere. It has the fields of an evaluator's reply."""

    session_id: Id
    evaluator: Text = Field(description="A new name makes an evaluator of kind `external`.")
    status: Literal["done", "error"] = "done"
    scores: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None
    summary: str | None = None
    error: str | None = None
    evaluator_version: Annotated[str | None, BeforeValidator(_number_as_text)] = None
    evaluation_id: Annotated[UUID | None, BeforeValidator(_as_uuid, json_schema_input_type=str | None)] = (
        Field(
            default=None,
            description="A repeated one is stored once. Text that is no UUID is turned into one.",
        )
    )
    completed_at: Time | None = Field(default=None, description="Now, if left out.")
    at_end: bool = Field(default=False, description="Dates the result at its session's end, or last event.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.at_end and self.completed_at:
            raise ValueError("give completed_at or at_end, and not both")
        if (self.status == "error") != bool(self.error):
            raise ValueError("the status `error` needs an `error` that says why, and `done` takes none")
        return self


class NewEvaluations(BaseModel, extra="forbid"):
    evaluations: list[Any] = Field(
        max_length=MOST_EVALUATIONS_A_REQUEST, json_schema_extra={"items": {"type": "object"}}
    )


class StoredEvaluation(BaseModel):
    """This is all that a key without `evaluations:read` is told of the result that it posted."""

    evaluation_id: UUID
    evaluator: str
    session_id: str


class EvaluationReceipt(BaseModel):
    accepted: int
    skipped: int
    errors: list[Refusal] = Field(description="`line` is the result's place in the list, from 1.")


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
