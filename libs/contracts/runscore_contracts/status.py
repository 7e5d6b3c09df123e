"""How a service is doing, and how any request fails."""

from datetime import datetime

from pydantic import BaseModel, Field

from runscore_contracts.evaluators import Evaluator
from runscore_contracts.measures import MeasureDefinition

BROKER_FIX = "Start NATS with JetStream (`nats-server -js`), and check NATS_URL. Events are stored meanwhile."
UNKNOWN_NAMES_FIX = (
    "These look like calls to a model, under names that Runscore cannot read. Give the spans OpenTelemetry's GenAI"
    " attributes, starting with gen_ai.operation.name, in the agent or in a Collector."
)
NO_AGENT_SPANS_FIX = "If this is an agent, instrument its framework or its model's client."
HELD_RUNS_FIX = (
    "A run is stored when its root span ends, or after OTLP_QUIET_SECS without a span."
    " If these runs are over, have the agent end its root span and flush before it exits."
)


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


class UnreadSender(BaseModel):
    """A sender whose spans have made no session within the last day."""

    service_name: str
    scope_name: str
    """The instrumentation's scope, which may be empty."""
    spans: int
    attribute_names: list[str]
    """A sample of the names. Values are never kept."""
    looks_like_an_agent: bool
    """Some name suggests a call to a model. Otherwise these are ordinary traces, as of HTTP or a database."""
    first_seen_at: datetime
    last_seen_at: datetime

    @property
    def name(self) -> str:
        return f"{self.service_name} ({self.scope_name})" if self.scope_name else self.service_name

    @property
    def cure(self) -> str:
        return UNKNOWN_NAMES_FIX if self.looks_like_an_agent else NO_AGENT_SPANS_FIX


class HeldRunSummary(BaseModel):
    session_id: str | None
    """What the spans state so far, as with `agent_id`. The root may change both."""
    agent_id: str
    model_calls: int
    """The calls that are not stored yet, as with `tool_calls`."""
    tool_calls: int
    started_at: datetime


class HeldRun(HeldRunSummary):
    """An open run whose spans wait for their root."""

    trace_id: str
    last_arrived_at: datetime


class HeldRuns(BaseModel):
    total: int
    latest: list[HeldRun]


class Status(BaseModel):
    version: str
    broker_error: str | None
    evaluator: EvaluatorStatus
    """The evaluator that `EVALUATOR_ENDPOINT` names, at its last check."""
    evaluators: list[Evaluator]
    backlog: Backlog
    faults: list[Fault]
    held_runs: HeldRuns
    unread_senders: list[UnreadSender]
