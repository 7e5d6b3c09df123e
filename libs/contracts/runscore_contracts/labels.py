"""What people say of runs, and how well a score agrees with them."""

import re
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PositiveInt, model_validator

from runscore_contracts.events import Refusal
from runscore_contracts.fields import DisplayName, Id, Text, refuse_nul, validated_id
from runscore_contracts.label_values import ValueSort

MOST_LABELS_A_REQUEST = 5000
_LONGEST_TEXT = 200
_LARGEST = 1e12


class LabelSource(StrEnum):
    REVIEWER = "reviewer"
    USER = "user"
    IMPORT = "import"


def _validated_label_value(value: Any) -> Any:
    if isinstance(value, str) and 0 < len(refuse_nul(value.strip())) <= _LONGEST_TEXT:
        return value.strip()
    if isinstance(value, int | float) and abs(value) <= _LARGEST:
        return value
    text = f"a text of up to {_LONGEST_TEXT} characters"
    raise ValueError(f"must be true, false, a number within ±{_LARGEST:g}, or {text}")


def _validated_label_key(key: str) -> str:
    if "," in key or len(key := key.removeprefix("label/")) not in range(1, 101):
        raise ValueError("must have 1 to 100 characters, and no comma")
    return key


def _validated_trace_id(trace_id: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", digits := trace_id.replace("-", "").lower()):
        raise ValueError("must be 32 hexadecimal digits")
    return digits


LabelKey = Annotated[DisplayName, AfterValidator(_validated_label_key)]
LabelValue = Annotated[bool | int | float | str, BeforeValidator(_validated_label_value)]


class NewLabel(BaseModel, extra="forbid"):
    session_id: Id | None = None
    trace_id: Annotated[str, AfterValidator(_validated_trace_id)] | None = Field(
        default=None,
        description="In place of `session_id`. The label waits for a trace that has not come yet.",
    )
    key: LabelKey
    value: LabelValue
    comment: Annotated[Text, Field(max_length=4000)] | None = None
    author: Annotated[DisplayName, BeforeValidator(validated_id)] | None = Field(
        default=None, description="Whoever asks, if left out."
    )
    source: LabelSource = LabelSource.IMPORT
    random: bool = Field(default=False, description="The session was drawn at random from `slice`.")
    slice: dict[str, Any] | None = Field(
        default=None, description="Session filters. Left out, it is all sessions."
    )
    drawn: float | None = Field(default=None, ge=-_LARGEST, le=_LARGEST, description="As an export has it.")

    @model_validator(mode="after")
    def _names_a_run(self) -> Self:
        if not (self.session_id or self.trace_id):
            raise ValueError("needs a session_id, or a trace_id")
        return self


class NewLabels(BaseModel, extra="forbid"):
    labels: list[Any] = Field(
        max_length=MOST_LABELS_A_REQUEST, json_schema_extra={"items": {"type": "object"}}
    )
    sorts_in_import: dict[LabelKey, dict[ValueSort, PositiveInt]] = Field(
        default={},
        max_length=MOST_LABELS_A_REQUEST,
        description="For an import of several requests: how many values of each sort each key has in all of them."
        " New keys are then defined as if it were one request.",
    )


class ChangedLabel(BaseModel):
    line: int
    was: bool | int | float | str


class Replaced(BaseModel):
    """Says which stored labels a request replaced."""

    labels: int
    changed: int = Field(description="Those of them that had another value.")
    examples: list[ChangedLabel] = Field(description="The first that changed. They need `labels:read`.")


class LabelReceipt(BaseModel):
    accepted: int
    skipped: int
    errors: list[Refusal] = Field(description="`line` is the label's place in the list, from 1.")
    unknown_sessions: list[str] | None = Field(default=None, exclude_if=lambda unknown: unknown is None)
    replaced: Replaced | None = Field(default=None, exclude_if=lambda replaced: replaced is None)


class Label(BaseModel):
    id: int
    session_id: str
    trace_id: str | None = Field(
        default=None,
        exclude_if=lambda trace_id: trace_id is None,
        description="Only while the label waits for this trace, whose id is then also its `session_id`.",
    )
    key: str
    value: bool | int | float | str
    comment: str | None
    author: str
    source: LabelSource
    random: bool
    drawn: float | None = Field(
        description="The random answer that this one replaced. It still corrects rates."
    )
    slice: dict[str, Any] | None
    updated_at: datetime


class LabelPage(BaseModel):
    labels: list[Label]
    next_cursor: int | None


class Check(BaseModel, extra="forbid"):
    """A check says which labels a score is compared with."""

    score: Text
    label: LabelKey
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    label_threshold: float | None = Field(default=None, allow_inf_nan=False)


class Counts(BaseModel):
    both_pass: int = 0
    score_only: int = 0
    label_only: int = 0
    both_fail: int = 0


class Match(BaseModel):
    """Kappa is null where both sides always say the same one thing."""

    pairs: int
    counts: Counts
    agreement: float | None
    kappa: float | None
    kappa_interval: tuple[float, float] | None


class BestThreshold(BaseModel):
    threshold: float
    kappa: float


class Corrected(BaseModel):
    rate: float
    interval: tuple[float, float]
    labels: int


class CorrectedMean(BaseModel):
    mean: float
    interval: tuple[float, float]


class UncorrectedReason(StrEnum):
    FEW_LABELS = "few_labels"
    NO_SCORES = "no_scores"
    NARROWER_DRAW = "narrower_draw"
    UNCHECKED_VERSION = "unchecked_version"
    RUNS_CHANGED = "runs_changed"


class Uncorrected(BaseModel):
    """Says why the labels cannot support a corrected rate, and what to do."""

    reason: UncorrectedReason
    detail: str
    fix: str


class VersionShare(BaseModel):
    """The scored sessions whose result is of one version of the evaluator."""

    version: str | None
    sessions: int
    score_rate: float
    labels: int = Field(description="The randomly labelled runs that stand for them.")
    corrected_rate: float | None


class Agreement(Match):
    score: str
    label: str
    threshold: float
    label_threshold: float
    sessions: int = Field(description="The scored sessions of the slice.")
    score_rate: float | None
    random_labels: int = Field(
        description="The scored runs that were drawn at random from a slice that holds this one."
    )
    corrected: Corrected | None
    uncorrected: Uncorrected | None = Field(description="Why `corrected` is null, if it is.")
    by_version: list[VersionShare]
    skipped_runs: int = Field(description="Drawn runs that nobody answered. They widen the intervals.")
    failed_sessions: int = Field(description="Those whose latest scoring failed. Neither rate is of them.")
    failed_labelled: int = Field(
        description="The labelled ones among those. An earlier score keeps one in `pairs`."
    )
    corrected_mean: CorrectedMean | None = Field(description="For graded labels, on their scale.")
    between_people: Match | None
    best: BestThreshold | None
    correlation: float | None = Field(description="Spearman's, where either side is graded.")
    labels_to_halve: int | None = Field(description="About so many more would halve the intervals.")
    other_draws: list[dict[str, Any]] = Field(
        description="The slices of random labels that do not hold this one."
    )
    evaluator_versions: dict[str, int] = Field(description="The pairs of each.")


class Against(Check):
    """These options run a trial on labelled sessions."""

    kept_aside: bool = Field(
        default=False, description="Take the third that is kept aside, and not the rest."
    )


class TrialAgainstLabels(BaseModel):
    kept_aside: bool
    before: Match
    after: Match
    mended: int
    broke: int
    p_value: float
    people_pass: dict[str, bool] = Field(description="By session. Empty for those kept aside.")
