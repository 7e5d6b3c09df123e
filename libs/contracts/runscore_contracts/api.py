"""The bodies that the HTTP API answers with."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel, computed_field

from runscore_contracts.states import EvaluationState, EvaluationStatus, JobStatus, Trigger
from runscore_domain.filters import BucketUnit


class Error(BaseModel):
    error: str
    request_id: str
    required_permission: str | None = None


class Refusal(BaseModel):
    line: int
    reason: str


class Receipt(BaseModel):
    accepted: int
    skipped: int
    errors: list[Refusal]


class Evaluation(BaseModel):
    evaluation_id: UUID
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


class StatusCounts(BaseModel):
    done: int
    error: int
    timeout: int


class ScoreStats(BaseModel):
    key: str
    count: int
    avg: float
    min: float
    max: float
    p50: float


class Bucket(StatusCounts):
    ts: datetime
    total: int
    scores: dict[str, float]
    score_counts: dict[str, int]


class Timeline(BaseModel):
    bucket_unit: BucketUnit
    buckets: list[Bucket]


class Aggregate(BaseModel):
    total: int
    sessions: int
    status_counts: StatusCounts
    score_stats: list[ScoreStats]
    timeline: Timeline


class Job(BaseModel):
    id: UUID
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


class Deleted(BaseModel):
    deleted: int


class Pruned(Deleted):
    remaining: int
    """How many more match, counted up to 1,000 unless it is a dry run."""


class EventRow(BaseModel):
    id: int
    session_id: str
    agent_id: str
    event_type: str
    ts: datetime
    environment: str
    context_window: int | None
    context_fill: float | None


class Event(EventRow):
    payload: dict[str, Any]


class EventPage(BaseModel):
    events: list[Event]
    next_cursor: int | None


class EventSummary(EventRow):
    summary: str
    is_error: bool
    error_type: str | None
    output_tokens: int | None


class EventSummaryPage(BaseModel):
    events: list[EventSummary]
    next_cursor: int | None


class FeedEvent(Event, EventSummary):
    pass


class Feed(BaseModel):
    events: list[FeedEvent]
    next_cursor: int


class ErrorSummary(BaseModel):
    total: int
    sessions: int
    agents: int
    last_ts: datetime | None
    bins: list[int]


class AgentCount(BaseModel):
    agent_id: str
    event_count: int


class Session(BaseModel):
    session_id: str
    agent_id: str
    environment: str
    release: str | None
    agents: list[AgentCount]
    event_count: int
    error_count: int
    input_tokens: int
    output_tokens: int
    started_at: datetime
    ended_at: datetime | None
    last_event_at: datetime
    first_event_id: int
    last_event_id: int
    evaluation_state: EvaluationState
    latest_evaluation: Evaluation | None


class SessionPage(BaseModel):
    sessions: list[Session]
    next_cursor: str | None


class EvaluatorStatus(BaseModel):
    """An error is null while that route of the evaluator answers well."""

    endpoint: str | None = None
    checked_at: datetime | None = None
    health_error: str | None = None
    config_error: str | None = None
    inactivity_timeout_secs: float | None = None
    default_poll_interval_secs: float | None = None


class Backlog(BaseModel):
    pending: int
    polling: int
    calls_open: int
    retrying: int
    oldest_job_secs: float | None
    longest_unclaimed_secs: float | None
    """How long the longest-waiting job has been due without a dispatcher taking it."""
    longest_unscheduled_secs: float | None
    """How long the longest-waiting end has had no job."""
    last_retry_error: str | None


class Status(BaseModel):
    version: str
    broker_error: str | None
    evaluator: EvaluatorStatus
    backlog: Backlog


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


class Side(BaseModel):
    count: int
    avg: float | None


class ScoreComparison(BaseModel):
    key: str
    baseline: Side
    candidate: Side
    difference: float | None
    interval: tuple[float, float] | None
    paired: bool
    p_value: float | None
    """Allows for the number of keys that were tested."""
    verdict: Literal["better", "worse", "no_clear_change", "too_few"]


class PerSide(BaseModel):
    baseline: int
    candidate: int


class Comparison(BaseModel):
    scores: list[ScoreComparison]
    failed: PerSide
    sessions: PerSide
