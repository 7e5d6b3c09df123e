"""What can be asked of the read API. These models are its query strings."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar, get_origin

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

from runscore_contracts.causes import FailureKind, FailureState
from runscore_contracts.fields import Text, Time, split_commas
from runscore_contracts.states import BucketUnit, EvaluationState, EvaluationStatus, JobStatus
from runscore_contracts.times import parse_time
from runscore_domain import phrases
from runscore_domain.dimensions import ALL_OF, DIMENSIONS, Source, columns_of
from runscore_domain.filter_syntax import (
    Grouping,
    parse_score_ranges,
    read_pair,
    split_score_ranges,
)


def _check_score_ranges(entries: list[str]) -> list[str]:
    parse_score_ranges(entries)
    return entries


def _check_pair(entry: str) -> str:
    read_pair(entry)
    return entry


def _check_by(by: str) -> str:
    Grouping.read(by)
    return by


By = Annotated[Text, AfterValidator(_check_by)]
Names = Annotated[
    list[Text],
    Field(max_length=200, description="Comma-separated or repeated. An existing name is never split."),
]
Terms = Annotated[list[Annotated[str, AfterValidator(phrases.checked)]], Field(max_length=20)]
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
        tag: list[str] = []

else:
    _ByDimensions = create_model("ByDimensions", **dict.fromkeys(DIMENSIONS, (Names, [])))


class Slice(Query, _ByDimensions):
    """What sessions and evaluations can both be filtered by: every dimension, and these."""

    session_id: Names = []
    status: Statuses = []
    score_filters: ScoreFilters = []
    category: Categories = []
    with_tool: Names = Field(default=[], description="Sessions that call all of these.")
    with_model: Names = Field(default=[], description="Sessions that use all of these.")
    with_failure: Names = Field(default=[], description="Sessions that have all of these.")
    without_tool: Names = Field(default=[], description="Sessions that call none of these.")
    without: Annotated[list[By], Field(max_length=20)] = Field(
        default=[], description="Sessions with no value of this `by`."
    )
    ts_from: Time | None = None
    ts_to: Time | None = None

    @property
    def is_of_failures(self) -> bool:
        return bool(self.status) and EvaluationStatus.DONE not in self.status

    @model_validator(mode="after")
    def _has_pairs(self) -> Self:
        for entry in self.tag:
            read_pair(entry)
        return self


class Paged(Query):
    cap: ClassVar[int] = 200

    limit: Limit = 50

    @field_validator("limit")
    @classmethod
    def _clamp(cls, limit: int) -> int:
        return min(limit, cls.cap)


ALIKE_FOR_A_SESSION = {
    "session_id",
    *columns_of(Source.SESSION),
    *columns_of(Source.TRAIT),
    *ALL_OF.values(),
    "without_tool",
    "ts_from",
    "ts_to",
    "time_field",
}
"""The filters that all of a session's evaluations pass or fail together, unless the times are of completions."""


class EvaluationFilter(Slice):
    time_field: Literal["completed_at", "started_at"] = "completed_at"
    latest_per_session: bool = False

    @property
    def keeps_the_latest(self) -> bool:
        """Where it matches an evaluation, it matches that evaluator's later ones of the session too."""
        is_cut_short = self.time_field == "completed_at" and self.ts_to is not None
        return not is_cut_short and self.in_use(EvaluationFilter) <= {*ALIKE_FOR_A_SESSION, "evaluator"}

    def of_sessions(self) -> "SessionFilter":
        """The sessions that it is about, scored or not unless it asks something of their results."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in Slice.model_fields}
        times: dict[str, Any] = {} if self.time_field == "started_at" else {"ts_from": None, "ts_to": None}
        is_any = not self.latest_per_session and any(
            map(fields.get, ("status", "category", "evaluator_version"))
        )
        return SessionFilter.model_construct(**fields | times, evaluated="any" if is_any else None)


class EvaluationQuery(EvaluationFilter, Paged):
    cursor: RowNumber | None = None


class AggregateQuery(EvaluationFilter):
    featured_keys: Names = []
    bucket: BucketUnit | Literal["auto"] = "auto"


Side = TypeVar("Side", bound=Slice)


def _side(common: Side, by: str, value: str) -> Side:
    if by != "time":
        grouping = Grouping.read(by)
        values = [*getattr(common, grouping.parameter), grouping.filter_value(value)]
        return common.model_copy(update={grouping.parameter: values})
    start, separator, end = value.partition("..")
    if not separator:
        raise ValueError(f"{value!r} is not a window like 2026-03-01..2026-03-08")
    return common.model_copy(
        update={"ts_from": parse_time(start), "ts_to": parse_time(end) - timedelta.resolution}
    )


def _check_sides(common: Slice, by: str, baseline: str, candidate: str) -> None:
    if by == "time":
        is_a_filter = bool(common.ts_from or common.ts_to)
    else:
        values = getattr(common, (grouping := Grouping.read(by)).parameter)
        is_a_filter = values != grouping.others_among(values)
    if is_a_filter:
        raise ValueError(f"{by} is what is compared, so it cannot be a filter too")
    if _side(common, by, baseline) == _side(common, by, candidate):
        raise ValueError("baseline and candidate are the same")


_BY = "A dimension, `tag:KEY`, `score:KEY` or `time`."
_SIDE = "A name or several; or with `by=time`, `FROM..TO`, with the end left out."


class CompareQuery(EvaluationFilter):
    by: Text = Field(description=_BY)
    baseline: Text = Field(description=_SIDE)
    candidate: Text
    lower_is_better: Names = []
    featured_keys: Names = Field(default=[], description="Compare these scores, and no other.")
    measures: Names = Field(default=[], description="Measures of runs to compare beside the scores.")
    all_tasks: bool = Field(default=False, description="The gate needs each of the baseline's tasks.")

    def side(self, value: str) -> EvaluationFilter:
        fields = {name: getattr(self, name) for name in EvaluationFilter.model_fields}
        return _side(EvaluationFilter.model_construct(**fields), self.by, value)

    @property
    def is_of_results(self) -> bool:
        """A run with no result is then on neither side."""
        return self.by in columns_of(Source.EVALUATION) or self.by.startswith("score:")

    @property
    def tells_results_apart(self) -> bool:
        """Otherwise a run that is on both sides has the same result on each, and is no pair."""
        return self.is_of_results or (self.by == "time" and self.time_field == "completed_at")

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        _check_sides(self, self.by, self.baseline, self.candidate)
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
    search: Terms = Field(
        default=[], description="A session's id, or a phrase in its events. It needs `events:read`."
    )
    failed_tool: Text | None = Field(
        default=None, description="Those in which a result of this tool is an error."
    )
    unpriced: bool = Field(default=False, description="True keeps those with a model call that has no price.")


class BreakdownQuery(SessionFilter, Paged):
    by: By = Field(description="A dimension, `tag:KEY` or `score:KEY`.")
    measures: Annotated[Names, Field(max_length=20)] = []

    @property
    def grouping(self) -> Grouping:
        return Grouping.read(self.by)


class FailureQuery(SessionFilter, Paged):
    state: Annotated[list[FailureState], BeforeValidator(split_commas)] = []
    kind: Annotated[list[FailureKind], BeforeValidator(split_commas)] = []
    measures: Annotated[Names, Field(max_length=20)] = Field(
        default=[], description="To give each group's effect on."
    )
    cursor: str | None = None


class ExplainQuery(SessionFilter):
    measure: Text
    by: Text | None = Field(default=None, description=f"To explain a change between two sides. {_BY}")
    baseline: Text | None = Field(default=None, description=_SIDE)
    candidate: Text | None = None
    lower_is_better: Names = []
    quotes: bool = Field(
        default=True, description="False leaves failures' messages out, for a public summary."
    )

    def sides(self) -> list[SessionFilter]:
        common = SessionFilter.model_construct(
            **{name: getattr(self, name) for name in SessionFilter.model_fields}
        )
        if self.by and self.baseline and self.candidate:
            return [_side(common, self.by, value) for value in (self.baseline, self.candidate)]
        return [common]

    @model_validator(mode="after")
    def _has_two_sides_or_none(self) -> Self:
        if self.by and self.baseline and self.candidate:
            _check_sides(self, self.by, self.baseline, self.candidate)
        elif self.by or self.baseline or self.candidate:
            raise ValueError("give all of by, baseline and candidate, or none")
        return self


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

    before: Time | None = Field(
        default=None, description="Sessions whose last event is dated before this, and that await no score."
    )
    user_id: Text | None = Field(
        default=None, description="This user's sessions, even those that await a score."
    )
    reviewed: bool = Field(
        default=False, description="With `before`, also those that a reviewer has labelled."
    )
    dry_run: bool = False

    @model_validator(mode="after")
    def _is_narrowed(self) -> Self:
        if not (self.before or self.user_id):
            raise ValueError("give before, user_id or both")
        return self


class DryRun(Query):
    changes_data: ClassVar[bool] = True

    dry_run: bool = False


class AuditQuery(Paged):
    actor: Text | None = None
    action: Text | None = Field(default=None, description="Its start, as in `key` or `key.created`.")
    cursor: RowNumber | None = None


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
