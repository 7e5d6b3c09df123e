"""Gathers the evidence on each score. A unit is a task, with the mean of its runs, or a run that has no task."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    CTE,
    Double,
    Numeric,
    and_,
    case,
    cast,
    func,
    literal,
    null,
    or_,
    select,
    true,
    union_all,
)
from sqlalchemy.ext.asyncio import AsyncConnection
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import NotCompared, PerSide
from runscore_domain.filters import CompareQuery
from runscore_domain.measures import OF_RUNS
from runscore_domain.statistics import FEWEST, Change, Evidence, Moments, Sample, are_paired
from runscore_store import slicing
from runscore_store.columns import Name
from runscore_store.evaluations.tables import ScoreRow
from runscore_store.measures.commonest import Commonest
from runscore_store.measures.values import has_a_value, of_a_run
from runscore_store.scope import Scope
from runscore_store.sessions.tables import SessionRow
from runscore_store.slicing import one_of


class _Figures(NamedTuple):
    """Of some units of one key."""

    size: int
    mean: Any
    variance: Any
    runs: int
    tasks: int
    has_trials: bool

    @staticmethod
    def columns(units: Any, *only: Any) -> list[Any]:
        found = (
            *(func.count(units.c.value), func.avg(units.c.value), func.var_samp(units.c.value)),
            *(func.sum(units.c.runs), func.count(units.c.task_id)),
        )
        is_binary, most = func.bool_and(units.c.is_binary), func.max(units.c.runs)
        return [*(one.filter(*only) for one in found), and_(is_binary.filter(*only), most.filter(*only) > 1)]

    def sample(self) -> Sample:
        return Sample(Moments(*self[:3]), int(self.runs or 0), self.tasks)


async def _values(
    session: AsyncSession, scope: Scope, query: CompareQuery, side: CTE, keys: Commonest
) -> Any:
    """A row for each run and measure. Only a run that has ended has all of its cost."""
    of_run = side.c.session_id, side.c.task_id, side.c.agent_id
    scores = select(col(ScoreRow.key), col(ScoreRow.value), *of_run).where(
        col(ScoreRow.evaluation) == side.c.position,
        *await slicing.unshadowed(session, scope, query, side.c.evaluator, ScoreRow.key),
        *keys.only(ScoreRow.key),
    )
    if not (of_runs := await slicing.of_runs(session, scope, query.measures)):
        return scores.subquery()
    where = await slicing.behind(session, scope, query.side(getattr(query, side.name)))
    facts = (
        select(
            literal(key, Name), of_a_run(key), *(getattr(SessionRow, column.name) for column in of_run)
        ).where(*where, has_a_value(key), col(SessionRow.ended_at).is_not(None) if key in OF_RUNS else true())
        for key in of_runs
    )
    return union_all(scores, *facts).subquery()


async def _units(session: AsyncSession, scope: Scope, query: CompareQuery, side: CTE, keys: Commonest) -> Any:
    runs = (await _values(session, scope, query, side, keys)).c
    value = cast(runs.value, Numeric)
    # A full join needs plain equality, so `unit` is never null. Its two forms begin differently.
    alone = select(
        runs.key,
        (":" + runs.session_id).label("unit"),
        cast(null(), Name).label("task_id"),
        cast(null(), Name).label("agent_id"),
        value.label("value"),
        literal(1).label("runs"),
        value.in_([0, 1]).label("is_binary"),
    )
    if query.by == "task_id":
        return alone.subquery()
    agents = [] if query.by == "agent_id" else [runs.agent_id]
    tasks = select(
        runs.key,
        func.concat(func.length(runs.task_id), ":", runs.task_id, *agents),
        runs.task_id,
        agents[0] if agents else null(),
        # Rounded, so that equal means of different runs are equal.
        cast(cast(func.avg(value), Double), Numeric),
        func.count(),
        func.bool_and(value.in_([0, 1])),
    ).where(runs.task_id.is_not(None))
    return union_all(
        alone.where(runs.task_id.is_(None)), tasks.group_by(runs.key, runs.task_id, *agents)
    ).subquery()


async def gather(
    session: AsyncSession, scope: Scope, query: CompareQuery, sides: dict[str, CTE], keys: Commonest
) -> tuple[list[Evidence], NotCompared]:
    connection = await session.connection()
    old, new = [await _units(session, scope, query, side, keys) for side in sides.values()]
    both = old.join(new, _is_same_unit(old, new), full=True)
    key, change = func.coalesce(old.c.key, new.c.key), new.c.value - old.c.value
    groups = [
        _Figures.columns(side, only.is_not(None))
        for side, only in ((old, old.c.value), (new, new.c.value), (old, change), (new, change))
    ]
    figures = select(
        key, func.avg(change), func.var_samp(change), *(one for group in groups for one in group)
    )

    evidence: dict[str, Evidence] = {}
    one_sided: NotCompared = {}
    with_trials, width = [], len(_Figures._fields)
    for name, mean, variance, *rest in await connection.execute(
        figures.select_from(both).group_by(key).order_by(key)
    ):
        baseline, candidate, *shared = (_Figures(*rest[at : at + width]) for at in range(0, len(rest), width))
        if not (baseline.size and candidate.size):
            one_sided[name] = "only_baseline" if baseline.size else "only_candidate"
        scored = PerSide(baseline=int(baseline.runs or 0), candidate=int(candidate.runs or 0))
        differences, unpaired = None, PerSide()
        if are_paired(shared[0].size, baseline.size, candidate.size):
            unpaired = PerSide(
                baseline=baseline.tasks - shared[0].tasks, candidate=candidate.tasks - shared[1].tasks
            )
            (baseline, candidate), differences = shared, Moments(shared[0].size, mean, variance)
        evidence[name] = Evidence(
            name, baseline.sample(), candidate.sample(), differences, scored=scored, unpaired_tasks=unpaired
        )
        with_trials += [name] if (baseline.has_trials or candidate.has_trials) and name not in OF_RUNS else []

    await _add_changes(connection, evidence, old, new)
    await _add_counts_above(connection, evidence, old, new)
    await _add_trials(connection, evidence, with_trials, old, new)
    return list(evidence.values()), one_sided


def _is_same_unit(old: Any, new: Any) -> Any:
    return and_(old.c.unit == new.c.unit, old.c.key == new.c.key)


async def _add_changes(
    connection: AsyncConnection, evidence: dict[str, Evidence], old: Any, new: Any
) -> None:
    paired = [one for one in evidence.values() if one.differences]
    few = [one.key for one in paired if one.baseline.moments.size < FEWEST]
    if not (few or any(one.baseline.tasks for one in paired)):
        return
    changed = select(old.c.key, old.c.task_id, old.c.agent_id, old.c.value, new.c.value).where(
        _is_same_unit(old, new),
        old.c.value != new.c.value,
        one_of(old.c.key, [one.key for one in paired]),
        or_(old.c.task_id.is_not(None), one_of(old.c.key, few)),
    )
    found: defaultdict[str, list[Change]] = defaultdict(list)
    for key, task_id, agent_id, before, after in await connection.execute(changed):
        found[key].append(Change(task_id, agent_id, float(before), float(after)))
    for key, changes in found.items():
        evidence[key] = evidence[key]._replace(changes=changes)


async def _add_counts_above(
    connection: AsyncConnection, evidence: dict[str, Evidence], old: Any, new: Any
) -> None:
    small = [
        one.key
        for one in evidence.values()
        if not one.differences and 0 < min(one.baseline.moments.size, one.candidate.moments.size) < FEWEST
    ]
    if not small:
        return
    units = union_all(
        *(
            select(literal(name).label("side"), side.c.key, side.c.value).where(one_of(side.c.key, small))
            for name, side in (("baseline", old), ("candidate", new))
        )
    ).subquery()
    is_above = (units.c.value > func.avg(units.c.value).over(partition_by=units.c.key)).label("is_above")
    marked = select(units.c.side, units.c.key, is_above).subquery()
    counts = select(marked.c.side, marked.c.key, func.count()).where(marked.c.is_above)
    for side, key, above in await connection.execute(counts.group_by(marked.c.side, marked.c.key)):
        evidence[key] = evidence[key]._replace(**{side: getattr(evidence[key], side)._replace(above=above)})


async def _add_trials(
    connection: AsyncConnection, evidence: dict[str, Evidence], keys: Sequence[str], old: Any, new: Any
) -> None:
    unpaired = [key for key in keys if not evidence[key].differences]
    for side, units, other in (("baseline", old, new), ("candidate", new, old)) if keys else ():
        passes = case((units.c.is_binary, func.round(units.c.value * units.c.runs)))
        counts = (
            select(units.c.key, units.c.runs, passes, func.count())
            .select_from(units.outerjoin(other, _is_same_unit(old, new)))
            .where(one_of(units.c.key, list(keys)), units.c.task_id.is_not(None))
            .where(or_(other.c.unit.is_not(None), one_of(units.c.key, unpaired)))
        )
        found: defaultdict[str, dict[Any, int]] = defaultdict(dict)
        for key, runs, passed, tasks in await connection.execute(
            counts.group_by(units.c.key, units.c.runs, passes)
        ):
            found[key][runs, passed if passed is None else int(passed)] = tasks
        for key, trials in found.items():
            if all(passed is not None for _, passed in trials):
                evidence[key] = evidence[key]._replace(
                    **{side: getattr(evidence[key], side)._replace(trials=trials)}
                )
