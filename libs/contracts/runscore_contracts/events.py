"""Events as the API gives them, and what their usual fields mean."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

FAILED_WORDS = frozenset({"error", "failed", "timeout", "rejected"})
MAX_TOKENS = 2**31 - 1
# Any event may have these fields, which place it and say nothing of what happened.
ENVELOPE_FIELDS = frozenset(
    {"timestamp", "session_id", "type", "environment", "nonce", "trace_id", "span_id"}
)


def is_error_event(event_type: str, error: object, outcome: object, status: object) -> bool:
    has_failed_outcome = isinstance(outcome, str) and outcome.lower() in FAILED_WORDS
    has_failed_status = isinstance(status, str) and status.lower() in FAILED_WORDS
    return event_type == "error" or bool(error) or has_failed_outcome or has_failed_status


def parse_token_count(value: object) -> int | None:
    """A data frame writes 1200 as 1200.0, which is the same JSON number, and a log as "1200"."""
    is_digits = isinstance(value, str) and value.isdecimal() and len(value) < 11
    if isinstance(value, str | float) and (is_digits or (isinstance(value, float) and value.is_integer())):
        value = int(value)
    return value if type(value) is int and 0 <= value <= MAX_TOKENS else None


class Refusal(BaseModel):
    line: int
    reason: str


class IngestOptions(BaseModel):
    """Other parameters are ignored, because an exporter or a proxy may add its own."""

    history: bool = Field(default=False, description="No evaluator is called for it, and it raises no alert.")
    importing: bool = Field(default=False, description="A session that came another way is skipped whole.")


SKIPPED_SESSIONS_FIELD_NUMBER = 1000
"""An OTLP reply in protobuf has `skipped_sessions` as a repeated string under this number, which OTLP does not use."""


class Receipt(BaseModel):
    accepted: int
    skipped: int
    errors: list[Refusal]
    warnings: list[Refusal] = Field(default=[], exclude_if=lambda listed: not listed)
    """The warnings are about events that were stored all the same."""
    skipped_sessions: list[str] = Field(default=[], exclude_if=lambda listed: not listed)
    """An import stored nothing in these sessions, because they came another way. Their events are in no count."""


class EventHead(BaseModel):
    id: int
    session_id: str
    agent_id: str
    event_type: str
    ts: datetime
    environment: str
    context_window: int | None
    context_fill: float | None


class Event(EventHead):
    payload: dict[str, Any]


class EventPage(BaseModel):
    events: list[Event]
    next_cursor: int | None


class EventSummary(EventHead):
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
