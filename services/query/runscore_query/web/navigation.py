"""The pages that the header lists, each with the permissions that it needs."""

from collections.abc import Callable
from typing import NamedTuple


class Place(NamedTuple):
    label: str
    path: str
    needs: tuple[str, ...]
    query: str = ""


WORK = (
    Place("Sessions", "/sessions", ("evaluations:read",)),
    Place("Failures", "/failures", ("evaluations:read",), "?window=auto"),
    Place("Dashboards", "/dashboards", ("dashboards:read", "evaluations:read")),
    Place("Compare", "/compare", ("evaluations:read",)),
    Place("Agreement", "/agreement", ("evaluations:read",)),
    Place("Live", "/", ("events:read",)),
    Place("Evaluators", "/evaluators", ("evaluations:read",)),
)
ADMINISTRATION = (
    Place("Keys", "/keys", ("keys:read",)),
    Place("Members", "/members", ("users:read",)),
    Place("Settings", "/settings", ("settings:write",)),
    Place("Changes", "/audit", ("audit:read",)),
)


def open_to(can: Callable[..., bool], places: tuple[Place, ...] = WORK + ADMINISTRATION) -> list[Place]:
    return [place for place in places if can(*place.needs)]
