"""Sessions, and what deleting them answers."""

from datetime import datetime

from pydantic import BaseModel, Field

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.missing_content import (
    ATTRIBUTES_DROPPED,
    NO_MODEL_CALLS,
    ContentGap,
    gap_for_missing_words,
)
from runscore_contracts.states import EvaluationState


class AgentCount(BaseModel):
    agent_id: str
    event_count: int


class Standing(BaseModel):
    """Of a session with one evaluator."""

    state: EvaluationState
    latest: Evaluation | None
    last_done: Evaluation | None = None
    """If the latest failed, the last that did not."""
    matched: Evaluation | None = Field(default=None, exclude_if=lambda result: result is None)
    """An earlier result that the list's filters count, and whose scores it is sorted by."""


class Session(BaseModel):
    session_id: str
    agent_id: str
    environment: str
    release: str | None
    user_id: str | None
    task_id: str | None
    tags: dict[str, str]
    tags_left_out: int
    goal: str | None
    """The user's first words. Null without `events:read`."""
    outcome: str | None
    duration_ms: int
    tool_calls: int
    cost_usd: float | None
    unpriced_calls: int
    models: list[str]
    tools: list[str]
    failures: list[str]
    """The ids of its failure groups."""
    agents: list[AgentCount]
    event_count: int
    error_count: int
    traced_calls: int | None
    """Its model calls, if it came as a trace."""
    wordless_calls: int
    """Model calls that were traced without their messages."""
    silent_calls: int
    """Model calls that have output tokens and no words, in a run that has no reply's text at all."""
    unread_attributes: list[str]
    """Names under which those calls have prose that Runscore does not read."""
    cut_spans: int
    """Spans whose sender dropped attributes."""
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int = Field(description="These are within `input_tokens`.")
    started_at: datetime
    ended_at: datetime | None
    last_event_at: datetime
    first_event_id: int
    last_event_id: int
    is_history: bool = Field(description="It came as history, and waits for a backfill or a live event.")
    is_imported: bool
    evaluation_state: EvaluationState
    latest_evaluation: Evaluation | None
    """That of `default`, else the newest."""
    evaluators: dict[str, Standing]

    @property
    def gaps(self) -> list[ContentGap]:
        # A run that failed may not have come as far as a call.
        lacks_calls = self.traced_calls == 0 and self.ended_at is not None and not self.error_count
        no_words = gap_for_missing_words(self.unread_attributes, is_traced=self.traced_calls is not None)
        found = {
            no_words: self.wordless_calls > 0 or self.silent_calls > 0,
            NO_MODEL_CALLS: lacks_calls,
            ATTRIBUTES_DROPPED: self.cut_spans > 0,
        }
        return [gap for gap, holds in found.items() if holds]


class SessionPage(BaseModel):
    sessions: list[Session]
    next_cursor: str | None
    previous_cursor: str | None = Field(default=None, exclude_if=lambda cursor: cursor is None)


class Deleted(BaseModel):
    deleted: int


class Pruned(Deleted):
    remaining: int
    """How many more match, counted up to 1,000 unless it is a dry run."""
