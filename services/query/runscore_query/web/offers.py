"""What the filter forms offer."""

from dataclasses import dataclass

from runscore_contracts.dimensions import COMPARED
from runscore_contracts.measures import LABEL_PREFIX, RUN_FACTS

MOST_LISTED = 30
"""A dimension with more values gets a search box in place of a list."""


@dataclass(frozen=True)
class FilterOffer:
    values: dict[str, list[str]]
    """For each dimension. One more than `MOST_LISTED` shows that there are many."""
    overflowed: list[str]
    """These dimensions have too many values for any list to be kept, and `values` has only some recent ones."""
    scores: list[str]
    label_keys: list[str]
    tag_keys: list[str]
    category_keys: list[str]
    labels: dict[str, str]
    """Of failure groups."""
    is_profiling: bool
    may_search: bool

    @property
    def measures(self) -> list[str]:
        return list(
            dict.fromkeys([*self.scores, *(LABEL_PREFIX + key for key in self.label_keys), *RUN_FACTS])
        )

    @property
    def groupings(self) -> list[str]:
        keyed = [*(f"tag:{key}" for key in self.tag_keys), *(f"score:{key}" for key in self.category_keys)]
        return [*(name for name in COMPARED if self.values[name]), *keyed]

    def has_too_many_to_list(self, name: str) -> bool:
        return name in self.overflowed or len(self.values[name]) > MOST_LISTED

    def display_value(self, name: str, value: str) -> str:
        return self.labels.get(value, value) if name == "failure" else value
