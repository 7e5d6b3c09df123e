"""The columns that the grid can show beside the scores."""

from typing import NamedTuple


class GridColumn(NamedTuple):
    heading: str
    sort: str | None = None
    is_usual: bool = False


COLUMNS = {
    "status": GridColumn("Status", is_usual=True),
    "scores": GridColumn("Scores", is_usual=True),
    "cost": GridColumn("Cost", "run/cost_usd", is_usual=True),
    "took": GridColumn("Took", "run/duration_secs", is_usual=True),
    "errors": GridColumn("Errors", "run/errors", is_usual=True),
    "tool_calls": GridColumn("Tool calls", "run/tool_calls"),
    "input_tokens": GridColumn("Tokens in", "run/input_tokens"),
    "output_tokens": GridColumn("Tokens out", "run/output_tokens"),
    "cached_input_tokens": GridColumn("Cached tokens", "run/cached_input_tokens"),
    "event_count": GridColumn("Events"),
    "agent_id": GridColumn("Agent", is_usual=True),
    "environment": GridColumn("Environment"),
    "release": GridColumn("Release", is_usual=True),
    "user_id": GridColumn("User"),
    "task_id": GridColumn("Task"),
    "outcome": GridColumn("Outcome"),
    "models": GridColumn("Models"),
    "tools": GridColumn("Tools"),
    "tags": GridColumn("Tags"),
    "started": GridColumn("Started (UTC)", "started_at", is_usual=True),
}


def column_names_to_show(asked: list[str]) -> list[str]:
    return [name for name in COLUMNS if name in asked] or [
        name for name, one in COLUMNS.items() if one.is_usual
    ]
