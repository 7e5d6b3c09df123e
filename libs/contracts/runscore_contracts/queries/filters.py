"""The filters that pick sessions and evaluations."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from runscore_contracts.dimensions import ALL_OF, Source, columns_of
from runscore_contracts.fields import Text, Time, split_commas
from runscore_contracts.queries.base import By, Categories, Names, Query, ScoreFilters, Statuses, Terms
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


class EvaluationFilter(CommonFilter):
    time_field: Literal["completed_at", "started_at"] = "completed_at"
    latest_per_session: bool = False

    @property
    def keeps_the_latest(self) -> bool:
        """Where it matches an evaluation, it matches that evaluator's later ones of the session too."""
        is_cut_short = self.time_field == "completed_at" and self.ts_to is not None
        return not is_cut_short and self.in_use(EvaluationFilter) <= {*ALIKE_FOR_A_SESSION, "evaluator"}

    def of_sessions(self) -> "SessionFilter":
        """The sessions that it is about, scored or not unless it asks something of their results."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in CommonFilter.model_fields}
        times: dict[str, Any] = {} if self.time_field == "started_at" else {"ts_from": None, "ts_to": None}
        is_any = not self.latest_per_session and any(
            map(fields.get, ("status", "category", "evaluator_version"))
        )
        return SessionFilter.model_construct(**fields | times, evaluated="any" if is_any else None)


class SessionFilter(CommonFilter):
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
