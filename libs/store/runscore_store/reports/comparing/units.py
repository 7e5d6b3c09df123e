"""Sums each score's units. A unit is a task, with the mean of its runs, or a run that has no task."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Double, Integer, Numeric, case, cast, func, literal, null, select, true, union_all
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.measures import RUN_FACTS
from runscore_domain.evidence import PairedUnitSums, UnitSums, build_score_evidence
from runscore_domain.statistics import FEWEST, Evidence, UnitChange
from runscore_store.database.fetching import fetch_rows
from runscore_store.slicing.operators import one_of
from runscore_store.tables.columns import Name


async def load_evidence(
    session: AsyncSession, values: list[Any], by: str, *, pairs_runs: bool
) -> list[Evidence]:
    """`values` has the columns of the baseline's values and of the candidate's, as `select_scores` gives them."""
    units: defaultdict[str, tuple[list[UnitSums], list[UnitSums]]] = defaultdict(lambda: ([], []))
    pairs: defaultdict[str, list[PairedUnitSums]] = defaultdict(list)

    async def add_joined(*, are_tasks: bool) -> None:
        select_units = _select_tasks if are_tasks else _select_lone_runs
        joined = _select_joined_sums(*(select_units(runs, by) for runs in values), are_tasks=are_tasks)
        for key, products, changes, *sums in await fetch_rows(session, joined):
            old, new = UnitSums(are_tasks, *sums[:5]), UnitSums(are_tasks, *sums[5:])
            for side, own in zip(units[key], (old, new), strict=True):
                side += [own] if own.size else []
            if old.size and new.size:
                changed = list(map(UnitChange._make, changes or ()))
                pairs[key].append(PairedUnitSums(old, new, products, changed))

    await add_joined(are_tasks=True)
    if pairs_runs:
        await add_joined(are_tasks=False)
    else:
        for place, runs in enumerate(values):
            for key, *sums in await fetch_rows(session, _select_lone_sums(runs, by)):
                units[key][place].append(UnitSums(False, 1, *sums))

    evidence = {
        key: build_score_evidence(key, *units[key], pairs[key], can_pass=key not in RUN_FACTS)
        for key in sorted(units)
    }
    await _add_counts_above_the_mean(session, evidence, values, by)
    return list(evidence.values())


def _is_a_run_without_task(runs: Any, by: str) -> Any:
    return true() if by == "task_id" else runs.task_id.is_(None)


def _as_pass_or_fail(value: Any) -> Any:
    return case((value == 0, 0), (value == 1, 1))


def _select_lone_runs(runs: Any, by: str) -> Any:
    unit = runs.key, runs.session_id.label("name"), cast(null(), Name).label("agent_id")
    counts = literal(1).label("runs"), _as_pass_or_fail(runs.value).label("passes")
    value = cast(runs.value, Numeric).label("value")
    return select(*unit, value, *counts).where(_is_a_run_without_task(runs, by))


def _select_tasks(runs: Any, by: str) -> Any:
    agents = [] if by == "agent_id" else [runs.agent_id]
    agent = agents[0] if agents else cast(null(), Name)
    unit = runs.key, runs.task_id.label("name"), agent.label("agent_id")
    # The mean is rounded, so that equal means of different runs are equal.
    mean = cast(cast(func.avg(cast(runs.value, Numeric)), Double), Numeric)
    outcome = _as_pass_or_fail(runs.value)
    passes = case((func.count(outcome) == func.count(), cast(func.sum(outcome), Integer)))
    tasks = select(*unit, mean.label("value"), func.count().label("runs"), passes.label("passes"))
    return tasks.where(~_is_a_run_without_task(runs, by)).group_by(runs.key, runs.task_id, *agents)


def _select_lone_sums(runs: Any, by: str) -> Any:
    """Equal values are counted first, because making a decimal of each costs as much as reading it."""
    alike = runs.key, _as_pass_or_fail(runs.value).label("passes"), cast(runs.value, Numeric)
    counted = select(*alike, func.count()).where(_is_a_run_without_task(runs, by))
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
    sums = func.sum(old.c.value * new.c.value), listed, *_unit_sum_columns(old.c), *_unit_sum_columns(new.c)
    joined = select(key, *sums).select_from(old.join(new, is_same, full=True))
    return joined.group_by(key, old.c.runs, old.c.passes, new.c.runs, new.c.passes)


def _unit_sum_columns(side: Any) -> list[Any]:
    value = side.value
    return [side.runs, side.passes, func.count(value), func.sum(value), func.sum(value * value)]


async def _add_counts_above_the_mean(
    session: AsyncSession, evidence: dict[str, Evidence], values: list[Any], by: str
) -> None:
    small = [
        one.key
        for one in evidence.values()
        if not one.differences and 0 < min(one.baseline.moments.size, one.candidate.moments.size) < FEWEST
    ]
    if not small:
        return
    parts = (
        kind(runs, by).add_columns(literal(name).label("side")).where(one_of(runs.key, small))
        for name, runs in zip(("baseline", "candidate"), values, strict=True)
        for kind in (_select_lone_runs, _select_tasks)
    )
    units = union_all(*parts).subquery()
    is_above = (units.c.value > func.avg(units.c.value).over(partition_by=units.c.key)).label("is_above")
    marked = select(units.c.side, units.c.key, is_above).subquery()
    counts = select(marked.c.side, marked.c.key, func.count()).where(marked.c.is_above)
    for side, key, above in await fetch_rows(session, counts.group_by(marked.c.side, marked.c.key)):
        evidence[key] = evidence[key]._replace(**{side: getattr(evidence[key], side)._replace(above=above)})
