"""The names that runs are sliced by.

Each is declared here and nowhere else. The API's filters, compare, dashboards, backfills, facets, the pages' pickers
and chips, and the command line's options are all made from this list.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Source(Enum):
    """Where a dimension's column is."""

    SESSION = auto()
    """In `sessions`, with a copy in `evaluations` that ingest keeps in step."""
    EVALUATION = auto()
    """In `evaluations`. A session has the value of its evaluation."""
    TRAIT = auto()
    """Among the `traits` of `sessions`, where a session may have several. Its evaluations have the same."""


@dataclass(frozen=True)
class Dimension:
    name: str
    """Of its query parameter and its column."""
    word: str
    """What people call it."""
    source: Source
    short_options: tuple[str, ...] = ()
    facet_name: str | None = None
    """The kind that its values are listed under, if that is not its name."""
    is_tallied: bool = False
    """The tallies have its column, so an aggregate that it filters need not read the rows."""
    is_unbounded: bool = False
    """A value may be too long for an index, which then holds only its start."""
    is_compared: bool = True
    """Two of its values have scores in common."""
    is_keyed: bool = False
    """Its values are like `plan:pro`, and each key is a dimension of its own."""

    @property
    def facet(self) -> str:
        return self.facet_name or self.name

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.short_options, "--" + self.word.replace(" ", "-"))


_DECLARED = (
    Dimension("release", "release", Source.SESSION),
    Dimension("environment", "environment", Source.SESSION, short_options=("--env",), is_tallied=True),
    # The facet `agent_id` is of events, and so also lists those that are only ever sub-agents.
    Dimension("agent_id", "agent", Source.SESSION, facet_name="session_agent"),
    Dimension("task_id", "task", Source.SESSION),
    Dimension("user_id", "user", Source.TRAIT),
    Dimension("outcome", "outcome", Source.TRAIT),
    Dimension("model", "model", Source.TRAIT),
    Dimension("tool", "tool", Source.TRAIT, facet_name="tool_name"),
    Dimension("failure", "failure", Source.TRAIT),
    Dimension("tag", "tag", Source.TRAIT, is_keyed=True),
    Dimension("evaluator_version", "evaluator version", Source.EVALUATION, is_unbounded=True),
    Dimension("evaluator", "evaluator", Source.EVALUATION, is_tallied=True, is_compared=False),
)

DIMENSIONS = {dimension.name: dimension for dimension in _DECLARED}

COMPARED = [dimension.name for dimension in _DECLARED if dimension.is_compared and not dimension.is_keyed]


def write_trait(name: str, value: str) -> str:
    return f"{name}:{value}"


def trait_values(traits: Iterable[str], name: str) -> list[str]:
    start = write_trait(name, "")
    return [one.removeprefix(start) for one in traits if one.startswith(start)]


def dimensions_from(source: Source) -> list[Dimension]:
    return [dimension for dimension in _DECLARED if dimension.source is source]


def dimension_names_from(source: Source) -> list[str]:
    return [dimension.name for dimension in dimensions_from(source)]


ALL_OF = {"tool": "with_tool", "model": "with_model", "failure": "with_failure"}
"""A session may have several values of these. Each has a second filter, which asks for all of its values."""
