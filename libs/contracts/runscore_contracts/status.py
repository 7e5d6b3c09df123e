"""How a service is doing, and how any request fails."""

from datetime import datetime

from pydantic import BaseModel, Field

from runscore_contracts.evaluators import Evaluator
from runscore_contracts.measures import MeasureDefinition

BROKER_FIX = "Start NATS with JetStream (`nats-server -js`), and check NATS_URL. Events are stored meanwhile."


class Error(BaseModel):
    error: str
    request_id: str
    required_permission: str | None = None


class EvaluatorStatus(BaseModel):
    """An error is null while that route of the evaluator answers well."""

    endpoint: str | None = None
    checked_at: datetime | None = None
    health_error: str | None = None
    config_error: str | None = None
    inactivity_timeout_secs: float | None = None
    default_poll_interval_secs: float | None = None
    scores: dict[str, MeasureDefinition] = Field(default={}, exclude=True)


class Backlog(BaseModel):
    pending: int
    polling: int
    calls_open: int
    """The jobs that dispatchers have claimed: in a call, about to be, or being recorded."""
    retrying: int
    oldest_job_secs: float | None
    longest_unclaimed_secs: float | None
    """How long the longest-waiting job has been due without a dispatcher taking it."""
    longest_unscheduled_secs: float | None
    """How long the longest-waiting end has had no job."""
    last_retry_error: str | None


class Fault(BaseModel):
    """Background work that has been failing for a while, in any of the services."""

    work: str
    cause: str
    fix: str
    failing_for_secs: float
    org_id: int = Field(default=0, exclude=True)
    """The only organisation that is told of the fault, or 0 if all are."""


class Status(BaseModel):
    version: str
    broker_error: str | None
    evaluator: EvaluatorStatus
    """The evaluator that `EVALUATOR_ENDPOINT` names, at its last check."""
    evaluators: list[Evaluator]
    backlog: Backlog
    faults: list[Fault]
