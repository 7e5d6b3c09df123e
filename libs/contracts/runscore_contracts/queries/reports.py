"""The query strings of the reports: aggregate, compare, breakdown, failures and explain."""

from datetime import timedelta
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from runscore_contracts.causes import FailureKind, FailureState
from runscore_contracts.fields import Text, split_commas
from runscore_contracts.queries.base import By, Names, Paged
from runscore_contracts.queries.filters import CommonFilter, EvaluationFilter, SessionFilter
from runscore_contracts.queries.syntax import Grouping
from runscore_contracts.states import BucketUnit
from runscore_contracts.times import parse_time


class AggregateQuery(EvaluationFilter):
    featured_keys: Names = []
    bucket: BucketUnit | Literal["auto"] = "auto"


AnyFilter = TypeVar("AnyFilter", bound=CommonFilter)


def _filter_for_side(common: AnyFilter, by: str, value: str) -> AnyFilter:
    if by != "time":
        grouping = Grouping.parse(by)
        values = [*getattr(common, grouping.parameter), grouping.filter_value(value)]
        return common.model_copy(update={grouping.parameter: values})
    start, separator, end = value.partition("..")
    if not separator:
        raise ValueError(f"{value!r} is not a window like 2026-03-01..2026-03-08")
    window = {"ts_from": parse_time(start), "ts_to": parse_time(end) - timedelta.resolution}
    return common.model_copy(update=window)


def _check_sides(common: CommonFilter, by: str, baseline: str, candidate: str) -> None:
    if by == "time":
        is_a_filter = bool(common.ts_from or common.ts_to)
    else:
        values = getattr(common, (grouping := Grouping.parse(by)).parameter)
        is_a_filter = values != grouping.others_among(values)
        if grouping.evaluator:
            raise ValueError(f"compare by {grouping.parameter}, and name the evaluator with `evaluator`")
    if is_a_filter:
        raise ValueError(f"{by} is what is compared, so it cannot be a filter too")
    if _filter_for_side(common, by, baseline) == _filter_for_side(common, by, candidate):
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
    some_tasks: bool = Field(
        default=False,
        description="The gate allows a paired candidate to lack over a tenth of the baseline's tasks.",
    )

    def filter_of(self, side: str | None = None) -> SessionFilter:
        """Returns the filter of `baseline` or `candidate`, or without a side the filter that the two share."""
        results = _filter_for_side(self, self.by, getattr(self, side)) if side else self
        return results.as_session_filter("newest")

    @property
    def is_of_results(self) -> bool:
        """A run with no result is then on neither side."""
        return self.by != "time" and Grouping.parse(self.by).is_of_results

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
        return Grouping.parse(self.by)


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
        """Returns the two sides' filters, or the one filter. Versions are read as a comparison reads them."""
        if not (self.by and self.baseline and self.candidate):
            return [self]
        needs_newest = self.by == "evaluator_version" and not self.evaluated
        common = self.model_copy(update={"evaluated": "newest"}) if needs_newest else self
        return [_filter_for_side(common, self.by, value) for value in (self.baseline, self.candidate)]

    @model_validator(mode="after")
    def _has_two_sides_or_none(self) -> Self:
        if self.by and self.baseline and self.candidate:
            _check_sides(self, self.by, self.baseline, self.candidate)
        elif self.by or self.baseline or self.candidate:
            raise ValueError("give all of by, baseline and candidate, or none")
        return self
