"""The pages that the header lists, each with the permissions that it needs."""

from collections.abc import Callable
from typing import NamedTuple


class MenuEntry(NamedTuple):
    label: str
    path: str
    needs: tuple[str, ...]
    query: str = ""


WORK = (
    MenuEntry("Sessions", "/sessions", ("evaluations:read",)),
    MenuEntry("Failures", "/failures", ("evaluations:read",), "?window=auto"),
    MenuEntry("Dashboards", "/dashboards", ("dashboards:read", "evaluations:read")),
    MenuEntry("Compare", "/compare", ("evaluations:read",)),
    MenuEntry("Agreement", "/agreement", ("evaluations:read",)),
    MenuEntry("Live", "/", ("events:read",)),
    MenuEntry("Evaluators", "/evaluators", ("evaluations:read",)),
)
ADMINISTRATION = (
    MenuEntry("Keys", "/keys", ("keys:read",)),
    MenuEntry("Members", "/members", ("users:read",)),
    MenuEntry("Settings", "/settings", ("settings:write",)),
    MenuEntry("Changes", "/audit", ("audit:read",)),
)


def permitted_entries(
    can: Callable[..., bool], places: tuple[MenuEntry, ...] = WORK + ADMINISTRATION
) -> list[MenuEntry]:
    return [place for place in places if can(*place.needs)]
