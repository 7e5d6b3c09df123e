"""The conditions that an explanation tries."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from runscore_contracts.fields import split_commas
from runscore_contracts.queries.reports import ExplainQuery
from runscore_contracts.queries.syntax import Grouping, read_pair, write_score_range

OF_COLUMNS = ("agent_id", "environment", "release")
LENGTHS = ("run/tool_calls", "run/duration_secs")
MOST_READ = 1500

# Of conditions that the same runs meet, the first in this order stands for them all.
_ORDER = (
    "tool",
    "model",
    "tag",
    "failure",
    *OF_COLUMNS,
    "user_id",
    "without_tool",
    "category",
    "evaluator_version",
    "score_filters",
)
_LONG_FROM = (0.75, 0.9)


class RunCondition(NamedTuple):
    parameter: str
    """Of the sessions list."""
    value: str

    @property
    def place(self) -> tuple[int, str]:
        return _ORDER.index(self.parameter), self.value

    @property
    def subject(self) -> tuple[str, str]:
        """A filter joins values of one subject with "or"."""
        if self.parameter in ("tag", "category"):
            return self.parameter, read_pair(self.value)[0]
        is_own_subject = self.parameter in ("tool", "without_tool", "score_filters")
        return self.parameter, self.value if is_own_subject else ""

    def goes_with(self, other: "RunCondition") -> bool:
        return self.subject != other.subject and not self.parameter == other.parameter == "score_filters"


class RunSample(NamedTuple):
    """The runs of a slice that have the measure."""

    values: list[float]
    tasks: list[str | None]
    """Each run's task, or its burst of a repeated request."""
    members: Mapping[RunCondition, Sequence[int]]
    """By their places in the lists."""
    lengths: list[list[float | None]]
    since: datetime | None = None
    repeats: Sequence[int] = ()
    """These are the places of the runs that repeat a request. A test leaves them out."""


def may_be_tried(condition: RunCondition, query: ExplainQuery) -> bool:
    """A run's outcome is an effect. And no filter can ask for one of some models, and another model too."""
    is_any_of = condition.parameter in ("model", "failure")
    asked = split_commas(getattr(query, condition.parameter)) if is_any_of else []
    if query.by not in (None, "time") and condition.subject == Grouping.parse(query.by or "")[:2]:
        return False
    return condition.parameter in _ORDER and (not asked or condition.value in asked)


def long_run_conditions(name: str, values: Sequence[float | None]) -> dict[RunCondition, list[int]]:
    """The longest quarter and the longest tenth, cut at round figures."""
    known = sorted(value for value in values if value is not None)
    cuts = {float(f"{known[int(share * len(known))]:.2g}") for share in _LONG_FROM} if known else set()
    return {
        RunCondition("score_filters", write_score_range(name, f"{cut:g}")): [
            place for place, value in enumerate(values) if value is not None and value >= cut
        ]
        for cut in cuts
    }
