"""The two prefixes that are taken off a path before it is routed: `/api`, and an organisation's slug."""

import re
from typing import NamedTuple

from runscore_contracts.orgs import PAGE_WORDS, is_slug

# What the vendor's CLIs call these. They ask for the last only to learn whether an organisation is open to them.
_OTHER_NAMES = {
    "/evaluations/score-keys": "/evaluations/score_keys",
    "/evaluations/metric-keys": "/evaluations/metric_keys",
    "/access-granters": "/auth/introspect",
}

PAGE_PATH = rf"/(?:{'|'.join(sorted(PAGE_WORDS))}|sessions\.csv|)(?![^/?#\"])"
"""Matches the start of a page's path, without its slug."""
_PAGE_PATH = re.compile(PAGE_PATH)


class StrippedPath(NamedTuple):
    path: str
    slug: str | None = None
    is_under_api: bool = False


def is_a_page(path: str) -> bool:
    return bool(_PAGE_PATH.match(path))


def strip_prefixes(path: str) -> StrippedPath:
    first, slash, rest = path[1:].partition("/")
    rest = slash + rest
    if first == "api" and not rest.startswith("/public/"):
        return StrippedPath("/v1" + _OTHER_NAMES.get(rest, rest), is_under_api=True)
    if is_slug(first) and is_a_page(rest):
        return StrippedPath(rest, slug=first)
    return StrippedPath(path)
