"""Decides which draws of random labels are samples of a slice's scored sessions."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import func
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.queries.filters import SessionFilter
from runscore_domain.evaluators import FILTERS
from runscore_domain.labels.slices import is_slice_within, narrowed_by_evaluator_filters
from runscore_store.database.fetching import fetch_row
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.operators import one_of
from runscore_store.slicing.resolving import split_names
from runscore_store.slicing.selecting import select_scored_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.sessions import SessionRow

_MOST_UNDRAWN_SHARE = 0.02
_MOST_COUNTED_DRAWS = 10


class Draw(NamedTuple):
    """Both fields are JSON, or None where nothing was left out."""

    slice: str | None
    evaluator_filters: str | None

    @property
    def drawn_from(self) -> dict[str, Any]:
        return json.loads(self.slice or "null") or {}

    @property
    def covered(self) -> dict[str, list[str]]:
        return json.loads(self.evaluator_filters or "null") or {}

    @property
    def as_filters(self) -> dict[str, Any]:
        return narrowed_by_evaluator_filters(self.drawn_from, self.covered)


async def find_fair_draws(
    session: AsyncSession, slice: Slice, score: Measure, session_ids_by_draw: Mapping[Draw, list[str]]
) -> dict[Draw, float]:
    """Returns the draws that count, each with the share of the slice's scored sessions that it could not have drawn."""
    found, doubtful = {}, []
    for draw in sorted(session_ids_by_draw, key=lambda draw: -len(session_ids_by_draw[draw])):
        # Only an evaluator's kind of filter can be settled by counting, because it says nothing of time or results.
        others = {name: value for name, value in draw.drawn_from.items() if name not in FILTERS}
        if _is_within(slice, draw.drawn_from) and _is_within(slice, draw.covered):
            found[draw] = 0.0
        elif _is_within(slice, others):
            doubtful.append(draw)
    for draw in doubtful[:_MOST_COUNTED_DRAWS]:
        share = await _load_undrawn_share(session, slice, score, draw, session_ids_by_draw[draw])
        if share <= _MOST_UNDRAWN_SHARE:
            found[draw] = share
    return found


def _is_within(slice: Slice, filters: Mapping[str, Any]) -> bool:
    return is_slice_within(slice.filter, SessionFilter.model_validate(filters))


async def _load_undrawn_share(
    session: AsyncSession, slice: Slice, score: Measure, draw: Draw, session_ids: list[str]
) -> float:
    """What the evaluator then left out was not sampled, unless some of the draw's own runs from there have scores."""
    drawn_from = SessionFilter.model_validate(draw.drawn_from)
    wanted = {
        name: await split_names(session, slice.scope, DIMENSIONS.get(name, DIMENSIONS["tool"]).facet, values)
        for name in FILTERS
        if (values := getattr(drawn_from, name))
    }
    in_slice, was_covered = (coverage_conditions(filters, 1)[0] for filters in (wanted, draw.covered))
    counts = (
        func.count(),
        func.count().filter(~in_slice),
        func.count().filter(~in_slice | ~was_covered),
        func.count().filter(~was_covered & one_of(SessionRow.session_id, session_ids)),
    )
    counting = select_scored_sessions(slice, score)[0].with_only_columns(*counts)
    scored, outside_slice, outside_either, labelled_outside = await fetch_row(session, counting)
    return float((outside_slice if labelled_outside else outside_either) / (scored or 1))
