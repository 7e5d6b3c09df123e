"""Decides which draws of random labels are samples of a slice's scored sessions."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import any_, func, literal, or_, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.labels import LabelSource
from runscore_contracts.queries.filters import SessionFilter
from runscore_domain.evaluators import FILTERS
from runscore_domain.labels.samples import FEWEST_RANDOM
from runscore_domain.labels.slices import is_slice_within, narrowed_by_evaluator_filters
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.operators import one_of
from runscore_store.slicing.resolving import split_names
from runscore_store.slicing.selecting import select_scored_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.slicing.states import coverage_conditions
from runscore_store.tables.labels import LabelRow
from runscore_store.tables.sessions import SessionRow

_MOST_UNDRAWN_SHARE = 0.02
_MOST_COUNTED_DRAWS = 10
_MOST_VALUES_OF_A_KIND = 3
_LEAST_CHANCE = 1e-5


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
    for draw in list(found)[:_MOST_COUNTED_DRAWS]:
        if await _are_imported_runs_of_one_kind(session, slice, score, session_ids_by_draw[draw]):
            del found[draw]
    return found


async def _are_imported_runs_of_one_kind(
    session: AsyncSession, slice: Slice, score: Measure, session_ids: list[str]
) -> bool:
    """An import only claims where it was drawn from. A draw from all the runs would not miss a large part of them."""
    its_labels = col(LabelRow.org_id) == slice.scope.org_id, one_of(LabelRow.session_id, session_ids)
    is_imported = col(LabelRow.source) == LabelSource.IMPORT, col(LabelRow.drawn).is_not(None)
    imported = select(col(LabelRow.session_id)).where(*its_labels, *is_imported)
    columns = [col(getattr(SessionRow, name)) for name in ("agent_id", "environment", "release")]
    drawn = select(col(SessionRow.started_at), col(SessionRow.traits), *columns).where(
        col(SessionRow.org_id) == slice.scope.org_id, col(SessionRow.session_id).in_(imported)
    )
    if len(rows := await fetch_rows(session, drawn)) < FEWEST_RANDOM:
        return False
    times, traits, *values = zip(*rows, strict=True)
    kinds = [literal(trait) == any_(col(SessionRow.traits)) for trait in set(traits[0]).intersection(*traits)]
    kinds += [
        or_(*(column == value for value in set(seen)))
        for column, seen in zip(columns, values, strict=True)
        if len(set(seen)) <= _MOST_VALUES_OF_A_KIND
    ]
    # Runs from before or after the drawn ones may be of other kinds for good reason.
    then = select_scored_sessions(slice, score)[0].where(
        col(SessionRow.started_at).between(min(times), max(times))
    )
    counts = func.count(), *(func.count().filter(kind) for kind in kinds)
    scored, *of_each_kind = await fetch_row(session, then.with_only_columns(*counts))
    return any(
        share < 1 - _MOST_UNDRAWN_SHARE and share ** len(rows) < _LEAST_CHANCE
        for share in (count / scored for count in of_each_kind if scored)
    )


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
