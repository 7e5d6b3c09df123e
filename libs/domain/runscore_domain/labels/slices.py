"""Decides whether labels that were drawn at random from one slice are a random sample of another."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from runscore_contracts.dimensions import ALL_OF, DIMENSIONS
from runscore_contracts.fields import split_commas
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.syntax import parse_score_ranges, values_by_key, write_pair

_ANY_OF = (*DIMENSIONS, "session_id", "status", "evaluation_state", "search", "also_scored_by")
_ALL_OF = (*ALL_OF.values(), "without", "without_tool", "with_measure", "with_value")


def filter_as_stored_json(drawn_from: SessionFilter) -> dict[str, Any]:
    return drawn_from.model_dump(mode="json", exclude_defaults=True, include=set(SessionFilter.model_fields))


def _are_values_among(inner: Iterable[str], outer: Iterable[str]) -> bool:
    given, allowed = list(inner), list(outer)
    return bool(given) and (
        set(given) <= set(allowed) or set(split_commas(given)) <= set(split_commas(allowed))
    )


def _are_values_among_for_each_key(inner: list[str], outer: list[str]) -> bool:
    own = values_by_key(inner)
    return all(_are_values_among(own.get(key, ()), values) for key, values in values_by_key(outer).items())


def _are_score_ranges_within(inner: list[str], outer: list[str]) -> bool:
    own = parse_score_ranges(inner)
    return all(
        any(one.key == key and low <= one.low and one.high <= high for one in own)
        for key, low, high in parse_score_ranges(outer)
    )


_IsNarrower = Callable[[Any, Any], bool]
_IS_NARROWER_BY_FILTER: dict[str, _IsNarrower] = {
    **dict.fromkeys(_ANY_OF, _are_values_among),
    **dict.fromkeys(_ALL_OF, lambda inner, outer: set(inner) >= set(outer)),
    **dict.fromkeys(("tag", "category"), _are_values_among_for_each_key),
    **dict.fromkeys(
        ("ts_from", "evaluated_from", "last_event_from"), lambda inner, outer: bool(inner and inner >= outer)
    ),
    **dict.fromkeys(
        ("ts_to", "evaluated_to", "last_event_to"), lambda inner, outer: bool(inner and inner <= outer)
    ),
    "score_filters": _are_score_ranges_within,
    # Only scored sessions are ever corrected.
    "evaluated": lambda inner, outer: outer != "not_yet" or inner == outer,
}


def is_slice_within(inner: SessionFilter, outer: SessionFilter) -> bool:
    """Judges by the filters alone, and returns False where they do not show the answer."""
    tests: dict[str, _IsNarrower] = {
        name: _IS_NARROWER_BY_FILTER.get(name) or operator.eq for name in outer.fields_in_use(SessionFilter)
    }
    return all(test(getattr(inner, name), getattr(outer, name)) for name, test in tests.items())


def narrowed_by_evaluator_filters(
    drawn_from: Mapping[str, Any], filters: Mapping[str, list[str]]
) -> dict[str, Any]:
    """Returns the stored slice with the evaluator's filters in it. Where no filter can say both, the slice's stays."""
    found = dict(drawn_from)
    for name, allowed in filters.items():
        own = found.get(name, [])
        if name in ALL_OF.values():
            found[name] = list(dict.fromkeys([*own, *allowed]))
        elif name == "tag":
            by_key = values_by_key(own)
            by_key |= {
                key: _common_values(by_key.get(key, []), its) for key, its in values_by_key(allowed).items()
            }
            found[name] = [write_pair(key, value) for key, values in by_key.items() for value in values]
        elif name not in ALL_OF or not own or set(allowed) <= set(own):
            found[name] = _common_values(own, allowed)
    return found


def _common_values(own: list[str], allowed: list[str]) -> list[str]:
    given = {*own, *split_commas(own)}
    return [value for value in allowed if value in given] or own or allowed
