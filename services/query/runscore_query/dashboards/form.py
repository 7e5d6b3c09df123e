"""Reads the dashboard form."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams

from runscore_contracts.dashboards import DashboardRequest, Definition
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.fields import validation_error_reason
from runscore_contracts.queries.syntax import parse_score_ranges, split_score_ranges
from runscore_domain.errors import BadBodyError

_PICKED = (*DIMENSIONS, "status")
_LABELS: dict[object, str] = {
    "name": "Name",
    "description": "Description",
    "window": "Window",
    "score_filters": "Score ranges",
    "featured_keys": "Featured scores",
    "green": "Green from",
    "amber": "Amber from",
}


class FormOrigin(BaseModel):
    """What lets a form that is sent twice act once, and not undo another's change."""

    form_id: UUID | None = None
    seen_at: datetime | None = None


def draft_from_form(form: QueryParams, saved: Definition) -> dict[str, Any]:
    """The body of a save, not yet checked. What the form does not show, a client's own fields say, is kept."""
    definition = saved.model_dump(mode="json")
    shown = [name for name in _PICKED if name in form or name in form.getlist("shown")]
    filters = {name: list(filter(None, form.getlist(name))) for name in shown}
    ranges = split_score_ranges([form.get("score_filters", "")])
    keys = dict(enumerate(form.getlist("score")))
    scores = {key: own for index, key in keys.items() if (own := _thresholds_from_form(form, f"-{index}"))}
    featured = {key for index, key in keys.items() if f"featured-{index}" in form}
    display = {
        "featured_keys": [key for key in keys.values() if key in featured],
        "thresholds": _thresholds_from_form(form, "")
        | ({"lower_is_better": True} if saved.display.thresholds.lower_is_better else {}),
        "scores": scores,
        "panels": form.getlist("panel"),
        "latest_per_session": "latest_per_session" in form,
    }
    filters |= {"score_filters": ranges}
    definition["filters"] = definition.get("filters", {}) | filters | {"window": form.get("window", "7d")}
    definition["display"] = definition.get("display", {}) | display
    definition["alerts"] = form.getlist("alert")
    return {
        "name": form.get("name", ""),
        "description": form.get("description") or None,
        "definition": definition,
    }


def _thresholds_from_form(form: QueryParams, suffix: str) -> dict[str, Any]:
    given: dict[str, Any] = {
        name: form[name + suffix] for name in ("green", "amber") if form.get(name + suffix)
    }
    better = form.get(f"better{suffix}")
    return given | ({"lower_is_better": better == "lower"} if better else {})


def refuse_unmeant_ranges(request: DashboardRequest) -> None:
    """What the API takes, and nobody means."""
    ranges = split_score_ranges(request.definition.filters.as_parameters().get("score_filters", []))
    for key, low, high in parse_score_ranges(ranges):
        if low > high:
            raise BadBodyError(f"Score ranges: that of {key} ends before it starts")
    shared = request.definition.display.thresholds
    if any(bound is not None and not 0 <= bound <= 1 for bound in (shared.green, shared.amber)):
        raise BadBodyError("Any other score in 0..1: its thresholds lie from 0 to 1")


def error_in_form_words(error: ValidationError) -> str:
    """In the form's own words."""
    first = error.errors()[0]
    label = next((_LABELS[step] for step in reversed(first["loc"]) if step in _LABELS), None)
    reason = validation_error_reason(first)
    reason = "cannot be empty" if first["type"] == "string_too_short" else reason.removeprefix("String ")
    return f"{label}: {reason}" if label else reason[0].upper() + reason[1:]
