"""Reads the runs that an explanation is about, and puts it together."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import msgspec
from sqlalchemy import Integer, Text, func, literal, select
from sqlalchemy.dialects.postgresql import array
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import Explanation
from runscore_contracts.dimensions import write_trait
from runscore_contracts.limits import MAX_SCORE_KEYS
from runscore_contracts.queries.reports import ExplainQuery
from runscore_contracts.queries.syntax import Grouping, parse_score_ranges, read_pair
from runscore_contracts.times import format_time
from runscore_domain import facets
from runscore_domain.causes import conditions, sentences
from runscore_domain.causes.conditions import RunCondition, RunSample
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.records.facets.names import load_names
from runscore_store.reports.bursts import Bursts, load_bursts
from runscore_store.slicing.measure import Measure, grouping_lookup
from runscore_store.slicing.operators import materialized, one_of
from runscore_store.slicing.resolving import resolve_measures, split_names
from runscore_store.slicing.selecting import LARGEST, count_sessions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import MEASURED, SessionRow

_MOST_RUNS = 200_000
_MOST_CATEGORY_KEYS = 5


async def load_explanation(database: Database, sides: Sequence[Slice], query: ExplainQuery) -> Explanation:
    """The last side is the candidate. A finding's filters are those of a part of its side."""
    candidate, scope = sides[-1], sides[-1].scope
    async with database.snapshot(scope) as session:
        (measure,) = await resolve_measures(session, candidate, [query.measure], "measure")
        lower = await split_names(session, scope, facets.SCORE_KEY, query.lower_is_better)
        bursts = await load_bursts(session, sides, share_runs=query.by == "evaluator_version")
        samples = [await _load_sample(session, *side, measure) for side in zip(sides, bursts, strict=True)]
        ids = {one.value for sample in samples for one in sample.members if one.parameter == "failure"}
        reader = scope if query.quotes else Scope(scope.org_id)
        labels = await failure_groups.load_failure_titles(session, reader, ids)
        sizes = zip(sides, (len(sample.values) for sample in samples), strict=True)
        are_whole = [await count_sessions(session, side, size + 1) == size for side, size in sizes]

    def filters_for(side: int, met: Sequence[RunCondition]) -> dict[str, Any]:
        runs = sides[side].with_filters(ts_from=samples[side].since or sides[side].filter.ts_from)
        for condition in met:
            runs = _slice_meeting_condition(runs, condition, measure)
        parameters = (runs if are_whole[side] else runs.having(measure.name)).filter.as_parameters()
        return {
            name: value[0] if isinstance(value, list) and len(value) == 1 else value
            for name, value in parameters.items()
        }

    direction = measure.name in lower or measure.definition.lower_is_better
    # This imports NumPy and SciPy, and may take a second.
    return await asyncio.to_thread(
        sentences.build_explanation, query, samples, direction, labels, filters_for
    )


def explain_query_for_dashboard(
    slice: Slice, measure: str, fell_at: datetime | None, *, lower_is_better: bool
) -> ExplainQuery:
    """Asks what explains a measure in a dashboard's slice; or what explains its fall, against the runs before that."""
    fields = slice.for_measure(measure).filter.as_parameters()
    fields |= {"measure": measure, "lower_is_better": [measure] * lower_is_better}
    start, end = slice.filter.ts_from, slice.filter.ts_to
    if fell_at and start and end:
        times = fell_at - 2 * (end - start), fell_at, max(end, fell_at) + timedelta(seconds=1)
        baseline, candidate = map("..".join, pairwise(map(format_time, times)))
        fields |= {"by": "time", "baseline": baseline, "candidate": candidate, "ts_from": None, "ts_to": None}
    return ExplainQuery.model_validate(fields)


def _slice_meeting_condition(slice: Slice, condition: RunCondition, measure: Measure) -> Slice:
    parameter, value = condition
    if parameter == "score_filters":
        ((name, low, _),) = parse_score_ranges([value])
        return slice.in_range(name, f"{low:g}")
    if parameter == "without_tool":
        return slice.without_tool(value)
    key, value = read_pair(value) if parameter in ("tag", "category") else ("", value)
    evaluator = measure.evaluator if parameter == "evaluator_version" else None
    return slice.in_group(Grouping(parameter, key, evaluator or ""), value)


async def _load_sample(session: AsyncSession, slice: Slice, bursts: Bursts, measure: Measure) -> RunSample:
    """One statement numbers the runs, and gives for each condition the numbers of the runs that meet it."""
    lookup = measure.lookup(slice)
    groupings = [Grouping(name) for name in conditions.OF_COLUMNS]
    if measure.evaluator:
        groupings.append(Grouping("evaluator_version", evaluator=measure.evaluator))
    # The text scores of the measure's own evaluator are effects, and no causes.
    keys = await load_names(session, slice.scope, facets.CATEGORY_KEY, limit=MAX_SCORE_KEYS)
    causes = [key for key in keys if slice.evaluator_of(key) != measure.evaluator]
    groupings += [Grouping("category", key) for key in causes[:_MOST_CATEGORY_KEYS]]
    groups = {write_trait(by.parameter, by.filter_value("")): grouping_lookup(slice, by) for by in groupings}
    more_traits = array([literal(start, Text) + group.value for start, group in groups.items()])
    task = func.length(SessionRow.agent_id).concat(":") + col(SessionRow.agent_id) + SessionRow.task_id
    its_burst = bursts.as_table()
    # A burst of a repeated request is treated as the trials of one task.
    task = func.coalesce(task, its_burst.c.burst.cast(Text))
    traits = func.array_cat(SessionRow.traits, more_traits)
    columns = [lookup.value.label("value"), SessionRow.started_at, task.label("task"), traits.label("traits")]
    columns.append(one_of(SessionRow.session_id, bursts.repeats).label("is_a_repeat"))
    columns += (MEASURED[name].label(name) for name in conditions.LENGTHS)
    runs = select_sessions(slice, *columns, lookups=[lookup, *groups.values()])
    runs = runs.outerjoin(its_burst, its_burst.c.session_id == SessionRow.session_id)
    newest = runs.where(lookup.value.between(-LARGEST, LARGEST)).order_by(col(SessionRow.started_at).desc())
    limited = newest.limit(_MOST_RUNS).subquery()
    rows = materialized(select(limited, (func.row_number().over() - 1).cast(Integer).label("number")))

    number, trait = select(rows.c.number, func.unnest(rows.c.traits)).subquery().c
    grouped = select(trait, func.array_agg(number)).where(trait.is_not(None)).group_by(trait)
    common = grouped.order_by(func.count().desc(), trait).limit(conditions.MOST_READ).subquery()
    members = select(func.json_object_agg(*common.c).cast(Text)).scalar_subquery()
    lists = (func.array_agg(rows.c[name]) for name in ("value", "task", *conditions.LENGTHS))
    repeats = func.array_agg(rows.c.number).filter(rows.c.is_a_repeat)
    sample = select(members, func.min(rows.c.started_at), repeats, *lists)
    by_trait, oldest, repeat_places, *found = await fetch_row(session, sample)
    values, tasks, *lengths = (one or [] for one in found)
    numbers = msgspec.json.decode(by_trait or "{}")
    by_condition = {RunCondition(*name.split(":", 1)): its for name, its in numbers.items()}
    since = oldest if len(values) == _MOST_RUNS else None
    return RunSample(values, tasks, by_condition, lengths, since, repeat_places or ())
