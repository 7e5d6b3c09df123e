"""Keeps what each agent's `agent_start` events say, because the session's own agent is known only later."""

from datetime import datetime

from msgspec import Struct, field

from runscore_domain.tags import MOST_TAGS, Tags

_MOST_AGENTS = 8

Dated = tuple[datetime, str]


class Opening(Struct, omit_defaults=True):
    """Holds what one agent's starts say. Where a value is stated twice, the earliest statement holds."""

    at: datetime
    has_parent: bool = False
    user_id: Dated | None = None
    task_id: Dated | None = None
    tags: dict[str, Dated] = field(default_factory=dict)
    tags_left_out: int = 0

    def add_start_event(
        self, at: datetime, user_id: str | None, task_id: str | None, tags: Tags | None
    ) -> None:
        self.at = min(self.at, at)
        self.user_id = _earliest_dated_value(self.user_id, at, user_id)
        self.task_id = _earliest_dated_value(self.task_id, at, task_id)
        if tags:
            for key, value in tags.kept.items():
                self.tags[key] = min(self.tags.get(key, (at, value)), (at, value))
            excess = sorted(self.tags, key=lambda key: (self.tags[key][0], key))[MOST_TAGS:]
            for key in excess:
                del self.tags[key]
            self.tags_left_out = max(self.tags_left_out, tags.left_out + len(excess))


def _earliest_dated_value(known: Dated | None, at: datetime, value: str | None) -> Dated | None:
    return min(known or (at, value), (at, value)) if value else known


def openings_worth_keeping(openings: dict[str, Opening]) -> dict[str, Opening]:
    """Returns the openings of the agents that may yet turn out to be the session's own."""
    names = [name for name, one in openings.items() if not one.has_parent] or list(openings)
    earliest = sorted(names, key=lambda name: (openings[name].at, name))[:_MOST_AGENTS]
    return {name: openings[name] for name in earliest}
