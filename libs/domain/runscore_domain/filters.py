"""What can be asked of the read API. These models are its query strings."""

import json
import math
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    create_model,
    field_validator,
    model_validator,
)

from runscore_contracts.fields import Text, Time, refuse_nul, split_commas
from runscore_contracts.limits import MAX_SCORE_FILTERS
from runscore_contracts.states import BucketUnit, EvaluationState, EvaluationStatus, JobStatus
from runscore_contracts.times import parse_time
from runscore_domain.dimensions import COMPARED, DIMENSIONS

_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d+)?"
_SCORE_RANGE = re.compile(rf"(.+):\s*({_NUMBER})?\s*\.\.\s*({_NUMBER})?\s*", re.ASCII | re.DOTALL)
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_PAIR = re.compile(rf"({_QUOTED}|[^:]+):(.+)", re.DOTALL)
_ENTRY = re.compile(rf"\s*{_QUOTED}:[^,]*|[^,]+")


class ScoreRange(NamedTuple):
    key: str
    low: float
    high: float


def _write_key(key: str, *, is_plain: bool) -> str:
    return key if is_plain and not key.startswith('"') else json.dumps(key, ensure_ascii=False)


def _read_key(text: str) -> str:
    return refuse_nul(json.loads(text)) if re.fullmatch(_QUOTED, text) else text


def write_score_range(key: str, low: object = "", high: object = "") -> str:
    """A key that a list would cut or trim goes in JSON's quotes."""
    return f"{_write_key(key, is_plain=split_commas([key]) == [key])}:{low}..{high}"


def write_pair(key: str, value: str) -> str:
    """A key that has a colon goes in JSON's quotes."""
    return f"{_write_key(key, is_plain=':' not in key)}:{value}"


def read_pair(entry: str) -> tuple[str, str]:
    if not (match := _PAIR.fullmatch(entry)):
        raise ValueError(f"{entry!r} is not a key and a value, like kind:refund")
    return _read_key(match[1]), match[2]


def values_by_key(entries: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, value in map(read_pair, entries):
        found.setdefault(key, []).append(value)
    return found


def split_score_ranges(values: list[str]) -> list[str]:
    return [entry.strip() for value in values for entry in _ENTRY.findall(value) if entry.strip()]


def parse_score_ranges(entries: list[str]) -> list[ScoreRange]:
    if len(entries) > MAX_SCORE_FILTERS:
        raise ValueError(f"has {len(entries)} entries; the limit is {MAX_SCORE_FILTERS}")
    ranges = []
    for entry in entries:
        match = _SCORE_RANGE.fullmatch(entry)
        if not match:
            raise ValueError(f"{entry!r} is not like helpfulness:0.5..0.8, cost:..3 or safety:0.9..")
        ranges.append(
            ScoreRange(_read_key(match[1]), float(match[2] or -math.inf), float(match[3] or math.inf))
        )
    return ranges


def _check_score_ranges(entries: list[str]) -> list[str]:
    parse_score_ranges(entries)
    return entries


def _check_pair(entry: str) -> str:
    read_pair(entry)
    return entry


Names = Annotated[
    list[Text],
    Field(max_length=200, description="Comma-separated or repeated. An existing name is never split."),
]
Terms = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=20)]
Statuses = Annotated[list[EvaluationStatus], BeforeValidator(split_commas)]
ScoreFilters = Annotated[
    list[Text],
    BeforeValidator(split_score_ranges),
    AfterValidator(_check_score_ranges),
    Field(description="Inclusive ranges that must all hold, as in `helpfulness:0.5..0.8,cost:..3`."),
]
Categories = Annotated[
    list[Annotated[Text, AfterValidator(_check_pair)]],
    Field(max_length=200, description="Of a text score, as in `kind:refund`. Repeat it for more."),
]
RowNumber = Annotated[int, Field(ge=0, lt=2**63 - 1)]
Limit = Annotated[int, Field(ge=1, description="A limit over the route's cap is clamped.")]


def _is_blank(value: object) -> bool:
    if isinstance(value, list):
        return not value or any(map(_is_blank, value))
    return value is None or (isinstance(value, str) and not split_commas([value]))


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    changes_data: ClassVar[bool] = False
    """An empty filter is then refused: in a script it is an unset variable, and it would match everything."""

    @classmethod
    def takes_many(cls, name: str) -> bool:
        return name in cls.model_fields and get_origin(cls.model_fields[name].annotation) is list

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        """Forms and shell variables send `name=` for a filter not in use, and JSON has one value for a list."""
        if not isinstance(given, dict):
            return given
        tidied = {}
        for name, value in given.items():
            if cls.changes_data and _is_blank(value):
                raise ValueError(f"{name} is empty; give it a value, or leave it out")
            if cls.takes_many(name):
                values = value if isinstance(value, list) else [value]
                items = [item for item in values if item not in ("", None)]
                if not all(isinstance(item, str) for item in items):
                    raise ValueError(f"{name} must be text, or a list of texts")
                tidied[name] = items
            elif value != "":
                tidied[name] = value
        return tidied

    def in_use(self, kind: type["Query"]) -> set[str]:
        """Those of `kind`'s fields that differ from their defaults."""
        return {name for name, field in kind.model_fields.items() if getattr(self, name) != field.default}


if TYPE_CHECKING:

    class _ByDimensions(BaseModel):
        evaluator: list[str] = []
        evaluator_version: list[str] = []

else:
    _ByDimensions = create_model("ByDimensions", **dict.fromkeys(DIMENSIONS, (Names, [])))


class Slice(Query, _ByDimensions):
    """What sessions and evaluations can both be filtered by: every dimension, and these."""

    session_id: Names = []
    status: Statuses = []
    score_filters: ScoreFilters = []
    category: Categories = []
    ts_from: Time | None = None
    ts_to: Time | None = None


class Paged(Query):
    cap: ClassVar[int] = 200

    limit: Limit = 50

    @field_validator("limit")
    @classmethod
    def _clamp(cls, limit: int) -> int:
        return min(limit, cls.cap)


class EvaluationFilter(Slice):
    time_field: Literal["completed_at", "started_at"] = "completed_at"
    latest_per_session: bool = False


class EvaluationQuery(EvaluationFilter, Paged):
    cursor: RowNumber | None = None


class AggregateQuery(EvaluationFilter):
    featured_keys: Names = []
    bucket: BucketUnit | Literal["auto"] = "auto"


if TYPE_CHECKING:
    _Compared = str
else:
    _Compared = Literal[*COMPARED, "time"]


class CompareQuery(EvaluationFilter):
    by: _Compared
    baseline: Text = Field(
        description="A name or several; or with `by=time`, `FROM..TO`, with the end left out."
    )
    candidate: Text
    lower_is_better: Names = []

    def side(self, value: str) -> EvaluationFilter:
        common = EvaluationFilter.model_construct(
            **{name: getattr(self, name) for name in EvaluationFilter.model_fields}
        )
        if self.by != "time":
            return common.model_copy(update={self.by: [value]})
        start, separator, end = value.partition("..")
        if not separator:
            raise ValueError(f"{value!r} is not a window like 2026-03-01..2026-03-08")
        return common.model_copy(
            update={"ts_from": parse_time(start), "ts_to": parse_time(end) - timedelta.resolution}
        )

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if (self.ts_from or self.ts_to) if self.by == "time" else getattr(self, self.by):
            raise ValueError(f"{self.by} is what is compared, so it cannot be a filter too")
        if self.side(self.baseline) == self.side(self.candidate):
            raise ValueError("baseline and candidate are the same")
        return self


class JobQuery(Paged):
    cap: ClassVar[int] = 500

    session_id: Names = []
    evaluator: Names = []
    status: Annotated[list[JobStatus], BeforeValidator(split_commas)] = []
    limit: Limit = 100
    cursor: RowNumber | None = None


class SessionFilter(Slice):
    evaluation_state: Annotated[list[EvaluationState], BeforeValidator(split_commas)] = []
    evaluated: Literal["latest", "any", "not_yet"] | None = Field(
        default=None,
        description="`latest` leaves out unscored sessions, and `any` also matches on earlier evaluations."
        " `not_yet` keeps those that lack a result from an evaluator that covers them.",
    )
    evaluated_from: Time | None = Field(default=None, description="On when the evaluation was completed.")
    evaluated_to: Time | None = None


class BackfillRequest(SessionFilter):
    changes_data: ClassVar[bool] = True

    dry_run: bool = Field(default=False, description="Only count the sessions.")


class ReEvaluation(Query):
    changes_data: ClassVar[bool] = True

    evaluator: Names = Field(default=[], description="Without it, each that would score the session unasked.")


def worst_first(measure: str, *, lower_is_better: bool) -> str:
    """As a `sort`."""
    return f"-{measure}" if lower_is_better else measure


class SortedSessions(SessionFilter):
    sort: Text | None = Field(default=None, description="A measure, or `-` and a measure for highest first.")


class SessionQuery(SortedSessions, Paged):
    cursor: str | None = None


class PruneQuery(Query):
    changes_data: ClassVar[bool] = True

    before: Time = Field(
        description="Sessions whose last event is dated before this, and that await no score."
    )
    dry_run: bool = False


class EventFilter(Query):
    session_id: Names = []
    agent_id: Names = []
    event_type: Names = []
    environment: Names = []
    error_type: Names = []
    errored: bool = Field(default=False, description="True keeps only errors.")
    search: Terms = Field(default=[], description="Literal text in any letter case; any term may match.")
    search_exclude: Annotated[Terms, BeforeValidator(split_commas)] = []
    ts_from: Time | None = None
    ts_to: Time | None = Field(default=None, description="Exclusive.")


class EventQuery(EventFilter, Paged):
    cap: ClassVar[int] = 1000

    order: str = Field(default="desc", description="`asc`; anything else is `desc`.")
    cursor: RowNumber | None = None


class FeedQuery(EventFilter, Paged):
    cap: ClassVar[int] = 1000

    cursor: RowNumber | None = Field(default=None, description="Without it, the feed starts from now.")
