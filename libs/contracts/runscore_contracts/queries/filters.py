"""The filters that pick sessions and evaluations."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from runscore_contracts.fields import Text, Time, split_commas
from runscore_contracts.queries.base import (
    By,
    Categories,
    GroupedValue,
    Names,
    Query,
    ScoreFilters,
    Statuses,
    Terms,
)
from runscore_contracts.queries.syntax import read_pair
from runscore_contracts.states import EvaluationState, EvaluationStatus


class CommonFilter(Query):
    """What sessions and evaluations can both be filtered by: every dimension, and these."""

    release: Names = []
    environment: Names = []
    agent_id: Names = []
    task_id: Names = []
    user_id: Names = []
    outcome: Names = []
    model: Names = []
    tool: Names = []
    failure: Names = []
    tag: Names = []
    evaluator_version: Names = []
    evaluator: Names = []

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


class EvaluationFilter(CommonFilter):
    time_field: Literal["completed_at", "started_at"] = "completed_at"
    latest_per_session: bool = False

    def as_session_filter(self, unless_latest: Literal["any", "newest"] = "any") -> "SessionFilter":
        """Returns the filter of the sessions that have these results."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in CommonFilter.model_fields}
        if self.time_field == "completed_at":
            fields["evaluated_from"], fields["evaluated_to"] = fields.pop("ts_from"), fields.pop("ts_to")
        evaluated = "latest" if self.latest_per_session else unless_latest
        return SessionFilter.model_construct(**fields, evaluated=evaluated)


class SessionFilter(CommonFilter):
    evaluation_state: Annotated[list[EvaluationState], BeforeValidator(split_commas)] = []
    evaluated: Literal["latest", "newest", "any", "not_yet"] | None = Field(
        default=None,
        description="`latest` leaves out unscored sessions, and `any` also matches on earlier evaluations."
        " `newest` matches on each evaluator's newest within the versions and times that are asked for."
        " `not_yet` keeps the sessions that lack a result from an evaluator that covers them.",
    )
    evaluated_from: Time | None = Field(default=None, description="On when the evaluation was completed.")
    evaluated_to: Time | None = None
    also_scored_by: Names = Field(
        default=[],
        description="Only results whose evaluator has scored the session under one of these versions too.",
    )
    last_event_from: Time | None = None
    last_event_to: Time | None = None
    with_measure: Annotated[list[Text], Field(max_length=20)] = Field(
        default=[], description="Sessions that have a number for each of these, in the results that count."
    )
    with_value: Annotated[list[GroupedValue], Field(max_length=20)] = Field(
        default=[], description='Sessions in a group of a breakdown, as in `"score:kind":refund`.'
    )
    search: Terms = Field(
        default=[], description="A session's id, or a phrase in its events. It needs `events:read`."
    )
    failed_tool: Text | None = Field(
        default=None, description="Those in which a result of this tool is an error."
    )
    unpriced: bool = Field(default=False, description="True keeps those with a model call that has no price.")
    history: bool | None = Field(
        default=None, description="True keeps the sessions that are still history, and false leaves them out."
    )
