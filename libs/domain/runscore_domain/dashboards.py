"""Saved views of the scores. A definition comes back as it was saved, with any fields of the client's own."""

import json
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, Self
from uuid import UUID

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)

from runscore_contracts.alerts import AlertKind
from runscore_contracts.fields import DisplayName, Text
from runscore_contracts.jsontext import nests_too_deeply
from runscore_contracts.times import parse_duration
from runscore_domain.dimensions import DIMENSIONS
from runscore_domain.filters import AggregateQuery, EvaluationFilter

_GREEN, _AMBER = 0.8, 0.5
_SAVED_FILTERS = (*DIMENSIONS, "status", "score_filters", "category")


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


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    @model_serializer(mode="wrap")
    def _as_saved(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With a return type, the OpenAPI document would lose the fields.
        return {name: value for name, value in serialize(self).items() if name in self.model_fields_set}


if TYPE_CHECKING:
    _SavedFilters = _Part
else:
    _SavedFilters = create_model(
        "SavedFilters", __base__=_Part, **dict.fromkeys(_SAVED_FILTERS, (str | list[str] | None, None))
    )


class Filters(_SavedFilters):
    window: Annotated[str, AfterValidator(_check_window)] = Field(
        default="7d", description="How far back sessions started, as in `24h` or `7d`; or `all`."
    )

    def as_query(self) -> dict[str, list[str]]:
        given = {name: getattr(self, name) for name in _SAVED_FILTERS}
        return {name: [value] if isinstance(value, str) else value for name, value in given.items() if value}

    @model_validator(mode="after")
    def _check_as_a_query(self) -> Self:
        EvaluationFilter.model_validate(self.as_query())
        return self


class Thresholds(_Part):
    """A score at `green` or better is green, at `amber` or better is amber, and is otherwise red."""

    green: float | None = None
    amber: float | None = None
    lower_is_better: bool = False


class Display(_Part):
    featured_keys: list[Text] = Field(default=[], max_length=20)
    thresholds: Thresholds = Thresholds()
    scores: dict[str, Thresholds] = Field(default={}, description="Thresholds for single scores, by key.")
    panels: list[Panel] = list(Panel)
    latest_per_session: bool = True

    def lower_is_better(self, key: str) -> bool:
        own = self.scores.get(key, Thresholds())
        return (own if "lower_is_better" in own.model_fields_set else self.thresholds).lower_is_better

    def bounds(self, key: str, *, is_unit: bool) -> tuple[float, float] | None:
        """Green and amber. A score that leaves 0..1, such as a count, has none until it is given its own."""
        own, shared = self.scores.get(key, Thresholds()), self.thresholds
        given = [bound for bound in (own.green, own.amber) if bound is not None]
        if given or not is_unit:
            return (given[0], given[-1]) if given else None
        defaults = (1 - _GREEN, 1 - _AMBER) if shared.lower_is_better else (_GREEN, _AMBER)
        green, amber = (
            default if bound is None else bound
            for bound, default in zip((shared.green, shared.amber), defaults, strict=True)
        )
        if self.lower_is_better(key) != shared.lower_is_better:
            green, amber = 1 - green, 1 - amber
        return round(green, 12), round(amber, 12)

    def reaches(self, key: str, value: float, bound: float) -> bool:
        return value <= bound if self.lower_is_better(key) else value >= bound


class Definition(_Part):
    filters: Filters = Filters()
    display: Display = Display()
    alerts: list[AlertKind] = []

    def query(self, now: datetime) -> AggregateQuery:
        """By when each session ran."""
        window = None if self.filters.window == "all" else parse_duration(self.filters.window)
        return AggregateQuery.model_validate(
            {
                **self.filters.as_query(),
                **({"ts_from": now - window, "ts_to": now} if window else {}),
                "time_field": "started_at",
                "latest_per_session": self.display.latest_per_session,
                "featured_keys": self.display.featured_keys,
            }
        )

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
