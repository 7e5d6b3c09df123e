"""An organisation's evaluators: how each is set up, and how it is doing."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, SecretStr

from runscore_contracts.evaluations import Usage
from runscore_contracts.fields import Text, header_safe_secret
from runscore_contracts.labels import Against, TrialAgainstLabels
from runscore_contracts.rubrics import Rubric
from runscore_contracts.states import EvaluationStatus

DEFAULT_EVALUATOR = "default"
NAME_PATTERN = r"[a-z0-9][a-z0-9_-]{0,39}"

Url = Annotated[Text, Field(max_length=2000)]
Token = Annotated[SecretStr, AfterValidator(header_safe_secret), Field(max_length=8192)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Seconds = Annotated[float, Field(ge=0, le=7 * 24 * 3600, strict=True)]
CallLimit = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
TranscriptForm = Literal["full", "folded"]


class EvaluatorKind(StrEnum):
    """An evaluator's kind follows from the body that creates it, and cannot be changed."""

    HTTP = "http"
    JUDGE = "judge"
    EXTERNAL = "external"
    """Its results are posted. It is never called, and is owed nothing."""


class EvaluatorChange(BaseModel, extra="forbid", hide_input_in_errors=True):
    """A field that is left out stays as it is, and null takes away a token or a limit."""

    url: Url = Field(default="", description="A new one clears the token.")
    token: Token | None = None
    judge: Rubric | None = Field(default=None, description="With it, `url` is an OpenAI-compatible provider.")
    filters: dict[str, Text | Annotated[list[Text], Field(max_length=200)]] = {}
    sample_rate: Share = 1
    settle_secs: Seconds = Field(
        default=0, description="Quiet to wait for after an end. A new judge has 120."
    )
    max_concurrency: CallLimit | None = None
    max_per_minute: CallLimit | None = None
    paused: bool = False
    transcript: TranscriptForm = "full"


class NewEvaluator(EvaluatorChange):
    name: Text
    url: Url


class Verdict(StrEnum):
    HEALTHY = "healthy"
    UNTRIED = "untried"
    EXTERNAL = "external"
    OFF = "off"
    PAUSED = "paused"
    TOKEN_UNREADABLE = "token_unreadable"
    NO_DISPATCHER = "no_dispatcher"
    DOWN = "down"
    TOKEN_REFUSED = "token_refused"
    NO_QUOTA = "no_quota"
    FAILING = "failing"
    RATE_LIMITED = "rate_limited"
    DEFERRING = "deferring"
    BEHIND = "behind"


class Health(BaseModel):
    verdict: Verdict
    detail: str
    fix: str = ""

    @property
    def tone(self) -> Literal["good", "plain", "warn", "bad"]:
        if self.verdict in (Verdict.HEALTHY, Verdict.UNTRIED, Verdict.EXTERNAL):
            return "good" if self.verdict is Verdict.HEALTHY else "plain"
        return "warn" if self.verdict in (Verdict.PAUSED, Verdict.RATE_LIMITED) else "bad"


class JobCounts(BaseModel):
    pending: int = 0
    polling: int = 0
    calls_open: int = 0
    retrying: int = 0
    to_recover: int = 0
    """Failures that will be tried again once a call goes well."""
    longest_due_secs: float = 0
    longest_polling_secs: float = 0


class Evaluator(BaseModel):
    name: str
    kind: EvaluatorKind
    enabled: bool
    """False if external, and for `default` while no scheduler has `EVALUATOR_ENDPOINT`. A pause leaves it true."""
    url: str | None
    is_configured_by_env: bool
    has_token: bool | None
    """Null for `default`, whose token only the dispatchers know."""
    judge: Rubric | None
    filters: dict[str, list[str]]
    sample_rate: float
    settle_secs: float
    max_concurrency: int | None
    max_per_minute: int | None
    paused: bool
    transcript: TranscriptForm
    inactivity_timeout_secs: float | None
    checked_at: datetime | None
    config_error: str | None
    health: Health
    jobs: JobCounts


class EvaluatorList(BaseModel):
    evaluators: list[Evaluator]


class CoverageCounts(BaseModel):
    """Where the latest sessions stand with one evaluator: those that started at `since` or later."""

    since: datetime | None
    scored: int = 0
    failed: int = 0
    waiting: int = 0
    filtered: int = 0
    not_sampled: int = 0
    unscored: int = 0
    """The sessions that are still running, or are older than the evaluator."""

    @property
    def total(self) -> int:
        return self.scored + self.failed + self.waiting + self.filtered + self.not_sampled + self.unscored

    @property
    def matches_nothing(self) -> bool:
        return 0 < self.filtered == self.total


class EvaluatorDetail(Evaluator):
    coverage: CoverageCounts
    p50_ms: float | None
    p95_ms: float | None
    """Both percentiles are of the durations of the evaluator's latest results."""
    usage: Usage | None
    """A judge's tokens and cost over the last 30 days."""


class TrialRequest(EvaluatorChange):
    """The fields change the named evaluator for this trial alone. Without a name, they make one up."""

    name: Text | None = None
    session_ids: list[Text] = Field(default=[], max_length=10)
    limit: int = Field(
        default=3, ge=1, le=10, description="Without ids, so many of the latest that have ended."
    )
    against: Against | None = Field(
        default=None, description="In place of those, up to 40 labelled sessions."
    )


class TrialResult(BaseModel):
    session_id: str
    status: EvaluationStatus
    scores: dict[str, object] | None
    reasoning: dict[str, object] | None
    summary: str | None
    error: str | None
    duration_ms: int
    usage: Usage | None


class Trial(BaseModel):
    results: list[TrialResult]
    not_found_to_hide: list[str]
    """The fields in a judge's `hide` that none of these runs has, which may be mistyped."""
    against_labels: TrialAgainstLabels | None = None
