"""Sums each score's units. A unit is a task or a burst, with the mean of its runs, or a run that is in neither."""

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import (
    Double,
    Integer,
    LargeBinary,
    Numeric,
    case,
    cast,
    false,
    func,
    literal,
    null,
    select,
    union_all,
)
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.measures import RUN_FACTS
from runscore_domain.evidence import PairedUnitSums, UnitSums, build_score_evidence
from runscore_domain.statistics import FEWEST, Evidence, UnitChange
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.bursts import Bursts
from runscore_store.slicing.operators import one_of
from runscore_store.tables.columns import Name


class SideValues(NamedTuple):
    runs: Any
    """These are the columns of the side's values, as `select_scores` gives them."""
    bursts: Bursts
    by: str

    @property
    def is_a_trial(self) -> Any:
        return false() if self.by == "task_id" else self.runs.task_id.is_not(None)

    @property
    def is_a_lone_run(self) -> Any:
        is_in_a_burst = (
            one_of(self.runs.session_id, list(self.bursts.numbers)) if self.bursts.numbers else false()
        )
        return ~self.is_a_trial & ~is_in_a_burst


async def load_evidence(
    session: AsyncSession, sides: list[SideValues], *, pairs_runs: bool
) -> list[Evidence]:
    """The sides are the baseline and the candidate, in that order."""
    units: defaultdict[str, tuple[list[UnitSums], list[UnitSums]]] = defaultdict(lambda: ([], []))
    pairs: defaultdict[str, list[PairedUnitSums]] = defaultdict(list)

    async def add_joined(select_units: Callable[[SideValues], Any]) -> None:
        are_tasks = select_units is _select_tasks
        joined = _select_joined_sums(*map(select_units, sides), are_tasks=are_tasks)
        for key, products, changes, trial_values, *sums in await fetch_rows(session, joined):
            old, new = UnitSums(are_tasks, *sums[:5]), UnitSums(are_tasks, *sums[5:])
            for side, own in zip(units[key], (old, new), strict=True):
                side += [own] if own.size else []
            if old.size and new.size:
                changed = list(map(UnitChange._make, changes or ()))
                pairs[key].append(
                    PairedUnitSums(old, new, products, changed, _decode_floats(trial_values or b""))
                )

    await add_joined(_select_tasks)
    if any(side.bursts.numbers for side in sides):
        await add_joined(_select_bursts)
    if pairs_runs:
        await add_joined(_select_lone_runs)
    else:
        for place, side in enumerate(sides):
            for key, *sums in await fetch_rows(session, _select_lone_sums(side)):
                units[key][place].append(UnitSums(False, 1, *sums))

    evidence = {
        key: build_score_evidence(key, *units[key], pairs[key], can_pass=key not in RUN_FACTS)
        for key in sorted(units)
    }
    await _add_counts_above_the_mean(session, evidence, sides)
    return list(evidence.values())


def _as_pass_or_fail(value: Any) -> Any:
    return case((value == 0, 0), (value == 1, 1))


def _select_lone_runs(side: SideValues) -> Any:
    runs = side.runs
    unit = runs.key, runs.session_id.label("name"), cast(null(), Name).label("agent_id")
    counts = literal(1).label("runs"), _as_pass_or_fail(runs.value).label("passes")
    value = cast(runs.value, Numeric).label("value")
    return select(*unit, value, *counts).where(side.is_a_lone_run)


def _select_bursts(side: SideValues) -> Any:
    runs, members = side.runs, side.bursts.as_table().c
    unit = runs.key, cast(members.burst, Name).label("name"), cast(null(), Name).label("agent_id")
    bursts = select(*unit, *_mean_and_count_columns(runs.value)).where(members.session_id == runs.session_id)
    return bursts.group_by(runs.key, members.burst)


def _select_tasks(side: SideValues) -> Any:
    runs = side.runs
    agents = [] if side.by == "agent_id" else [runs.agent_id]
    agent = agents[0] if agents else cast(null(), Name)
    unit = runs.key, runs.task_id.label("name"), agent.label("agent_id")
    tasks = select(
        *unit,
        *_mean_and_count_columns(runs.value),
        _joined_bytes(func.float8send(runs.value)).label("trials"),
    )
    return tasks.where(side.is_a_trial).group_by(runs.key, runs.task_id, *agents)


def _mean_and_count_columns(value: Any) -> list[Any]:
    # The mean is rounded, so that equal means of different runs are equal.
    mean = cast(cast(func.avg(cast(value, Numeric)), Double), Numeric)
    outcome = _as_pass_or_fail(value)
    passes = case((func.count(outcome) == func.count(), cast(func.sum(outcome), Integer)))
    return [mean.label("value"), func.count().label("runs"), passes.label("passes")]


def _select_lone_sums(side: SideValues) -> Any:
    """Equal values are counted first, because making a decimal of each costs as much as reading it."""
    runs = side.runs
    alike = runs.key, _as_pass_or_fail(runs.value).label("passes"), cast(runs.value, Numeric)
    counted = select(*alike, func.count()).where(side.is_a_lone_run)
    key, passes, value, size = counted.group_by(runs.key, runs.value).subquery().c
    sums = cast(func.sum(size), Integer), func.sum(size * value), func.sum(size * value * value)
    return select(key, passes, *sums).group_by(key, passes)


def _select_joined_sums(baseline: Any, candidate: Any, *, are_tasks: bool) -> Any:
    """A row for the units that are alike in their runs and passes. Those of one side alone have nulls for the other."""
    old, new = baseline.subquery(), candidate.subquery()
    # A full join needs plain equality.
    old_agent, new_agent = (func.coalesce(side.c.agent_id, "") for side in (old, new))
    is_same = (old.c.name == new.c.name) & (old.c.key == new.c.key) & (old_agent == new_agent)
    task_id = old.c.name if are_tasks else cast(null(), Name)
    change = func.row(task_id, old.c.agent_id, cast(old.c.value, Double), cast(new.c.value, Double))
    changes = func.array_agg(change).filter(old.c.value != new.c.value)
    key = func.coalesce(old.c.key, new.c.key)
    # Only an exact test of a few runs reads the changes of runs.
    listed = changes if are_tasks else case((func.count() < FEWEST, changes))
    trials = _trial_values_column(old.c, new.c) if are_tasks else null()
    sums = (
        func.sum(old.c.value * new.c.value),
        listed,
        trials,
        *_unit_sum_columns(old.c),
        *_unit_sum_columns(new.c),
    )
    joined = select(key, *sums).select_from(old.join(new, is_same, full=True))
    return joined.group_by(key, old.c.runs, old.c.passes, new.c.runs, new.c.passes)


def _trial_values_column(old: Any, new: Any) -> Any:
    """Lists each paired task's values. A task with one trial on each side says nothing unless the two differ."""
    is_telling = (old.runs + new.runs > 2) | (old.value != new.value)
    return _joined_bytes(old.trials.concat(new.trials)).filter(is_telling)


def _joined_bytes(column: Any) -> Any:
    return func.string_agg(column, literal(b""), type_=LargeBinary)


def _decode_floats(sent: bytes) -> "array[float]":
    """Trials' values travel as bytes, because making a Python object of each would cost more than testing them."""
    values = array("d", sent)
    if sys.byteorder == "little":
        values.byteswap()
    return values


def _unit_sum_columns(side: Any) -> list[Any]:
    value = side.value
    return [side.runs, side.passes, func.count(value), func.sum(value), func.sum(value * value)]


async def _add_counts_above_the_mean(
    session: AsyncSession, evidence: dict[str, Evidence], sides: list[SideValues]
) -> None:
    small = [
        one.key
        for one in evidence.values()
        if not one.differences and 0 < min(one.baseline.moments.size, one.candidate.moments.size) < FEWEST
    ]
    if not small:
        return
    parts = (
        select(own.key, own.value, literal(name).label("side")).where(one_of(own.key, small))
        for name, values in zip(("baseline", "candidate"), sides, strict=True)
        for own in (kind(values).subquery().c for kind in (_select_lone_runs, _select_bursts, _select_tasks))
    )
    units = union_all(*parts).subquery()
    is_above = (units.c.value > func.avg(units.c.value).over(partition_by=units.c.key)).label("is_above")
    marked = select(units.c.side, units.c.key, is_above).subquery()
    counts = select(marked.c.side, marked.c.key, func.count()).where(marked.c.is_above)
    for side, key, above in await fetch_rows(session, counts.group_by(marked.c.side, marked.c.key)):
        evidence[key] = evidence[key]._replace(**{side: getattr(evidence[key], side)._replace(above=above)})
