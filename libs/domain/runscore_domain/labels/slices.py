"""Decides whether labels that were drawn at random from one slice are a random sample of another."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS
from runscore_contracts.fields import split_commas
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.syntax import parse_score_ranges, values_by_key

_ANY_OF = (*DIMENSIONS, "session_id", "status", "evaluation_state", "search")
_ALL_OF = (*ALL_OF.values(), "without", "without_tool", "with_measure", "with_value")


def as_stored(drawn_from: SessionFilter) -> dict[str, Any]:
    return drawn_from.model_dump(mode="json", exclude_defaults=True, include=set(SessionFilter.model_fields))


def _is_among(inner: Iterable[str], outer: Iterable[str]) -> bool:
    given, allowed = list(inner), list(outer)
    return bool(given) and (
        set(given) <= set(allowed) or set(split_commas(given)) <= set(split_commas(allowed))
    )


def _by_key(inner: list[str], outer: list[str]) -> bool:
    own = values_by_key(inner)
    return all(_is_among(own.get(key, ()), values) for key, values in values_by_key(outer).items())


def _in_ranges(inner: list[str], outer: list[str]) -> bool:
    own = parse_score_ranges(inner)
    return all(
        any(one.key == key and low <= one.low and one.high <= high for one in own)
        for key, low, high in parse_score_ranges(outer)
    )


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    **dict.fromkeys(_ANY_OF, _is_among),
    **dict.fromkeys(_ALL_OF, lambda inner, outer: set(inner) >= set(outer)),
    **dict.fromkeys(("tag", "category"), _by_key),
    **dict.fromkeys(
        ("ts_from", "evaluated_from", "last_event_from"), lambda inner, outer: bool(inner and inner >= outer)
    ),
    **dict.fromkeys(
        ("ts_to", "evaluated_to", "last_event_to"), lambda inner, outer: bool(inner and inner <= outer)
    ),
    "score_filters": _in_ranges,
    # Only scored sessions are ever corrected.
    "evaluated": lambda inner, outer: outer != "not_yet" or inner == outer,
}


def is_within(inner: SessionFilter, outer: SessionFilter) -> bool:
    """Judges by the filters alone, and returns False where they do not show the answer."""
    tests = {name: _TESTS.get(name, operator.eq) for name in outer.in_use(SessionFilter)}
    return all(test(getattr(inner, name), getattr(outer, name)) for name, test in tests.items())
