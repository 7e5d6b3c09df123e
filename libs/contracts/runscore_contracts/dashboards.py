"""Saved views of the scores. A definition comes back as it was saved, with any fields of the client's own."""

import json
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from runscore_contracts.alerts import AlertKind
from runscore_contracts.dimensions import ALL_OF, DIMENSIONS
from runscore_contracts.fields import DisplayName, Text
from runscore_contracts.jsontext import nests_too_deeply
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_contracts.queries.reports import AggregateQuery
from runscore_contracts.times import parse_duration

_SAVED_FILTERS = (*DIMENSIONS, "status", "score_filters", "category", *ALL_OF.values(), "without_tool")


def _check_window(window: str) -> str:
    if window != "all":
        parse_duration(window)
    return window


class Panel(StrEnum):
    SCORES = "scores"
    TRENDS = "trends"
    DISTRIBUTIONS = "distributions"
    TOOLS = "tools"
    ACTIVITY = "activity"
    SPEND = "spend"


class _SavedAsGiven(BaseModel, extra="allow", allow_inf_nan=False):
    @model_serializer(mode="wrap")
    def _as_saved(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With a return type, the OpenAPI document would lose the fields.
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}


if TYPE_CHECKING:
    _SavedFilters = _SavedAsGiven
else:
    _fields = dict.fromkeys(_SAVED_FILTERS, (str | list[str] | None, None))
    _SavedFilters = create_model("SavedFilters", __base__=_SavedAsGiven, **_fields)


class Filters(_SavedFilters):
    window: Annotated[str, AfterValidator(_check_window)] = Field(
        default="7d", description="How far back sessions started, as in `24h` or `7d`; or `all`."
    )

    def as_parameters(self) -> dict[str, list[str]]:
        given = {name: getattr(self, name) for name in _SAVED_FILTERS}
        return {name: [value] if isinstance(value, str) else value for name, value in given.items() if value}

    @model_validator(mode="after")
    def _check_as_a_query(self) -> Self:
        EvaluationFilter.model_validate(self.as_parameters())
        return self


class Thresholds(_SavedAsGiven):
    """A score at `green` or better is green, at `amber` or better is amber, and is otherwise red."""

    green: float | None = None
    amber: float | None = None
    lower_is_better: bool = False


class Display(_SavedAsGiven):
    featured_keys: list[Text] = Field(default=[], max_length=20)
    thresholds: Thresholds = Thresholds()
    scores: dict[str, Thresholds] = Field(default={}, description="Thresholds for single scores, by key.")
    panels: list[Panel] = list(Panel)
    latest_per_session: bool = True


class Definition(_SavedAsGiven):
    filters: Filters = Filters()
    display: Display = Display()
    alerts: list[AlertKind] = []

    def aggregate_query(self, now: datetime) -> AggregateQuery:
        """By when each session ran."""
        parameters: dict[str, Any] = {**self.filters.as_parameters(), "time_field": "started_at"}
        if self.filters.window != "all":
            parameters |= {"ts_from": now - parse_duration(self.filters.window), "ts_to": now}
        latest, featured = self.display.latest_per_session, self.display.featured_keys
        return AggregateQuery(**parameters, latest_per_session=latest, featured_keys=featured)

    @model_validator(mode="after")
    def _has_a_previous_window(self) -> Self:
        if AlertKind.REGRESSION in self.alerts and self.filters.window == "all":
            raise ValueError("a regression alert needs a window, to have a previous one")
        return self


class DashboardRequest(BaseModel):
    name: DisplayName
    description: Annotated[Text, Field(max_length=2000)] | None = None
    definition: Definition

    @model_validator(mode="before")
    @classmethod
    def _is_strict_json(cls, body: Any) -> Any:
        if isinstance(body, dict):
            text = json.dumps(body, ensure_ascii=False, allow_nan=False, default=str)
            if nests_too_deeply(text) or text != text.encode(errors="replace").decode():
                raise ValueError("is nested too deeply, or holds half a surrogate pair")
        return body


class Dashboard(DashboardRequest):
    id: UUID
    created_at: datetime
    updated_at: datetime


class DashboardList(BaseModel):
    dashboards: list[Dashboard]
