"""Reads the dashboard form."""

from typing import Any

from starlette.datastructures import QueryParams

from runscore_contracts.fields import split_commas
from runscore_domain.dashboards import Definition
from runscore_domain.dimensions import DIMENSIONS

_PICKED = (*DIMENSIONS, "status")


def read(form: QueryParams, saved: Definition) -> dict[str, Any]:
    """The body of a save, not yet checked. What the form does not show, a client's own fields say, is kept."""
    definition = saved.model_dump(mode="json")
    filters = {name: form.getlist(name) for name in _PICKED if name in form or name in form.getlist("shown")}
    ranges = split_commas([form.get("score_filters", "")])
    keys = dict(enumerate(form.getlist("score")))
    scores = {key: own for index, key in keys.items() if (own := _thresholds(form, f"-{index}"))}
    featured = {key for index, key in keys.items() if f"featured-{index}" in form}
    display = {
        "featured_keys": [key for key in keys.values() if key in featured],
        "thresholds": _thresholds(form, "")
        | ({"lower_is_better": True} if saved.display.thresholds.lower_is_better else {}),
        "scores": scores,
        "panels": form.getlist("panel"),
        "latest_per_session": "latest_per_session" in form,
    }
    definition["filters"] = (
        definition.get("filters", {})
        | filters
        | {"score_filters": ranges, "window": form.get("window", "7d")}
    )
    definition["display"] = definition.get("display", {}) | display
    definition["alerts"] = form.getlist("alert")
    return {
        "name": form.get("name", ""),
        "description": form.get("description") or None,
        "definition": definition,
    }


def _thresholds(form: QueryParams, suffix: str) -> dict[str, Any]:
    given: dict[str, Any] = {
        name: form[name + suffix] for name in ("green", "amber") if form.get(name + suffix)
    }
    return given | ({"lower_is_better": True} if f"lower{suffix}" in form else {})
