"""The columns that the grid can show beside the scores."""

from typing import NamedTuple


class Column(NamedTuple):
    heading: str
    sort: str | None = None
    is_usual: bool = False


COLUMNS = {
    "status": Column("Status", is_usual=True),
    "scores": Column("Scores", is_usual=True),
    "cost": Column("Cost", "run/cost_usd", is_usual=True),
    "took": Column("Took", "run/duration_secs", is_usual=True),
    "errors": Column("Errors", "run/errors", is_usual=True),
    "tool_calls": Column("Tool calls", "run/tool_calls"),
    "input_tokens": Column("Tokens in", "run/input_tokens"),
    "output_tokens": Column("Tokens out", "run/output_tokens"),
    "event_count": Column("Events"),
    "agent_id": Column("Agent", is_usual=True),
    "environment": Column("Environment"),
    "release": Column("Release", is_usual=True),
    "user_id": Column("User"),
    "task_id": Column("Task"),
    "outcome": Column("Outcome"),
    "models": Column("Models"),
    "tools": Column("Tools"),
    "tags": Column("Tags"),
    "started": Column("Started (UTC)", "started_at", is_usual=True),
}


def chosen(asked: list[str]) -> list[str]:
    return [name for name in COLUMNS if name in asked] or [
        name for name, one in COLUMNS.items() if one.is_usual
    ]
