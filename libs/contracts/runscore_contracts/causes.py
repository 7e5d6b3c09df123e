"""Why runs fail and what they cost: breakdowns, failure groups, findings and spend."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel


class Figures(BaseModel):
    count: int
    avg: float | None
    p50: float | None
    p95: float | None
    sum: float | None


class Rest(BaseModel):
    sessions: int
    unpriced_sessions: int = 0
    """With a model call that has no price, and so is not in `run/cost_usd`."""
    measures: dict[str, Figures]


class Group(Rest):
    value: str | None
    """Null for the sessions that have none."""
    label: str | None = None
    """A failure group in words."""


class Breakdown(BaseModel):
    measures: list[str]
    groups: list[Group]
    other: Rest | None
    """The sessions that have any value past the limit."""


class FailureKind(StrEnum):
    TOOL_ERROR = "tool_error"
    MODEL_ERROR = "model_error"
    HOOK_ERROR = "hook_error"
    ERROR = "error"
    LOOP = "loop"
    UNANSWERED_CALL = "unanswered_call"
    NEVER_ENDED = "never_ended"
    CUT_OFF = "cut_off"


class FailureState(StrEnum):
    OPEN = "open"
    RESOLVED = "resolved"
    MUTED = "muted"


class StateChange(BaseModel, extra="forbid"):
    state: FailureState


class Example(BaseModel):
    session_id: str
    event_id: int | None


class Effect(BaseModel):
    """Of the sessions that have the measure: those in the group, and the rest."""

    count: int
    avg: float
    rest_avg: float | None


class FailureGroup(BaseModel):
    id: str
    kind: FailureKind
    tool: str | None
    error_type: str | None
    title: str | None
    """Both are null for an error, without `events:read`."""
    events: int
    sessions: int
    share: float
    last_seen: datetime
    trend: list[int]
    """Its sessions in equal parts of the page's `span`."""
    examples: list[Example]
    effects: dict[str, Effect]
    first_seen: datetime
    first_release: str | None
    """Unlike the figures above, these two are not of the slice alone."""
    state: FailureState
    returned_at: datetime | None
    """When it last came back after being resolved."""


class FailurePage(BaseModel):
    groups: list[FailureGroup]
    sessions: int
    """In the slice, with a failure or not."""
    span: tuple[datetime, datetime] | None
    next_cursor: str | None


class SideOfFinding(BaseModel):
    sessions: int
    share: float
    avg: float | None


class Finding(BaseModel):
    kind: Literal["worse", "got_worse", "more_common", "got_better", "less_common"]
    title: str
    sentence: str
    filters: dict[str, str | list[str]]
    """For the sessions list. Between two sides, they and the figures below are the candidate's."""
    sessions: int
    avg: float
    rest_avg: float | None
    interval: tuple[float, float]
    """Around `avg` less `rest_avg`; for `got_worse`, less the baseline's."""
    p_value: float
    """Allows for repeated tasks, and for the number tried."""
    baseline: SideOfFinding | None = None
    candidate: SideOfFinding | None = None


class Explanation(BaseModel):
    measure: str
    findings: list[Finding]
    improvements: list[Finding] = []
    """Where a better candidate's gain came from. Their filters and figures are the baseline's."""
    tried: int
    sessions: int
    """Those that have the measure."""
    avg: float | None
    baseline_avg: float | None = None
    """With this, `avg` is the candidate's."""
    lower_is_better: bool
    direction_assumed: bool
    since: datetime | None = None
    """Set if there were so many that only the sessions from then on were read."""
    remarks: list[str] = []
    """What is worth knowing, and is no tested finding."""

    @property
    def has_improved(self) -> bool:
        """Whether the candidate's mean is better than the baseline's."""
        if self.avg is None or self.baseline_avg is None or self.avg == self.baseline_avg:
            return False
        return (self.avg < self.baseline_avg) == self.lower_is_better


class Spend(BaseModel):
    sessions: int
    priced_sessions: int
    unpriced_sessions: int
    """Those with a model call that has no price."""
    unpriced_calls: int
    cost_usd: float | None
    successes: int
    """Of the priced sessions, those that ended with no failed outcome."""
    cost_per_success_usd: float | None
    p50_secs: float | None
    p95_secs: float | None
    """Of those that have ended."""
