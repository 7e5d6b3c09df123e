"""Picks a run from each side, to show how one task changed."""

from itertools import product
from statistics import fmean
from typing import NamedTuple

from sqlalchemy import desc

from runscore_contracts.evaluations import Evaluation
from runscore_domain.errors import NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.slicing.resolving import resolve_measures
from runscore_store.slicing.selecting import select_values
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow

_MOST_TRIALS = 200


class ShownTrial(NamedTuple):
    session_id: str
    value: float
    result: Evaluation | None
    """A run fact or a label comes from no result."""
    trials: int
    slice: Slice
    """The side's trials of the task."""


async def load_furthest_trials(
    database: Database, sides: dict[str, Slice], name: str
) -> dict[str, ShownTrial]:
    """Returns the trials that lie furthest apart in the way that the task moved. A run on both sides comes first."""
    trials, shown = {}, {}
    async with database.snapshot(sides["candidate"].scope) as session:
        (measure,) = await resolve_measures(session, sides["candidate"], [name], "measure")
        for side, slice in sides.items():
            newest = select_values(slice, measure, ended_only=True).order_by(desc("started_at"))
            trials[side] = await fetch_rows(session, newest.limit(_MOST_TRIALS))
            if not trials[side]:
                raise NotFoundError(f"the {side} has no run of that task with that measure")
        old, new = (fmean(row.value for row in rows) for rows in trials.values())
        sign = 1 if new > old else -1
        ranks = {
            (before, after): (before.session_id == after.session_id, (after.value - before.value) * sign)
            for before, after in product(*trials.values())
        }
        for (side, slice), row in zip(sides.items(), max(ranks, key=ranks.__getitem__), strict=True):
            stored = await session.get(EvaluationRow, row.position) if row.position else None
            result = Evaluation.model_validate(stored, from_attributes=True) if stored else None
            listed = slice.for_measure(name).in_range(name)
            shown[side] = ShownTrial(row.session_id, row.value, result, len(trials[side]), listed)
    return shown
