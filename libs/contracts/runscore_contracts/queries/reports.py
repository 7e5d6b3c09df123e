"""The query strings of the reports: aggregate, compare, breakdown, failures and explain."""

from datetime import timedelta
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from runscore_contracts.causes import FailureKind, FailureState
from runscore_contracts.dimensions import Source, columns_of
from runscore_contracts.fields import Text, split_commas
from runscore_contracts.queries.base import (
    By,
    Names,
    Paged,
)
from runscore_contracts.queries.filters import CommonFilter, EvaluationFilter, SessionFilter
from runscore_contracts.queries.syntax import Grouping
from runscore_contracts.states import BucketUnit
from runscore_contracts.times import parse_time


class AggregateQuery(EvaluationFilter):
    featured_keys: Names = []
    bucket: BucketUnit | Literal["auto"] = "auto"


Side = TypeVar("Side", bound=CommonFilter)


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


def _check_sides(common: CommonFilter, by: str, baseline: str, candidate: str) -> None:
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
