"""Sessions, and what deleting them answers."""

from datetime import datetime

from pydantic import BaseModel

from runscore_contracts.blindness import CUT, NO_WORDS, Gap
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.states import EvaluationState


class AgentCount(BaseModel):
    agent_id: str
    event_count: int


class Session(BaseModel):
    session_id: str
    agent_id: str
    environment: str
    release: str | None
    user_id: str | None
    agents: list[AgentCount]
    event_count: int
    error_count: int
    wordless_calls: int
    """Model calls that were traced without their messages."""
    cut_spans: int
    """Spans whose sender dropped attributes."""
    input_tokens: int
    output_tokens: int
    started_at: datetime
    ended_at: datetime | None
    last_event_at: datetime
    first_event_id: int
    last_event_id: int
    evaluation_state: EvaluationState
    latest_evaluation: Evaluation | None

    @property
    def gaps(self) -> list[Gap]:
        return [gap for gap, count in ((NO_WORDS, self.wordless_calls), (CUT, self.cut_spans)) if count > 0]


class SessionPage(BaseModel):
    sessions: list[Session]
    next_cursor: str | None


class Deleted(BaseModel):
    deleted: int


class Pruned(Deleted):
    remaining: int
    """How many more match, counted up to 1,000 unless it is a dry run."""
