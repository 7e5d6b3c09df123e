"""Reads the runs that an explanation is about, and puts it together."""

import asyncio

import msgspec
from sqlalchemy import Integer, Text, func, literal, select, true
from sqlalchemy.dialects.postgresql import array
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.causes import Explanation
from runscore_contracts.dimensions import trait
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.reports import ExplainQuery
from runscore_contracts.queries.syntax import write_pair
from runscore_contracts.reading import Reading
from runscore_domain import facets
from runscore_domain.causes import conditions, sentences
from runscore_domain.causes.conditions import Condition, Sample
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import definitions, failure_groups
from runscore_store.records.facets.names import of_results
from runscore_store.slicing.measured import Runs
from runscore_store.slicing.values import check_measures, of_a_run
from runscore_store.tables.sessions import SessionRow

_MOST_RUNS = 200_000
_MOST_CATEGORY_KEYS = 5


async def explain(database: Database, scope: Scope, query: ExplainQuery) -> Explanation:
    reading = Reading(await definitions.every(database, scope))
    async with database.snapshot(scope) as session:
        await check_measures(session, scope, [query.measure], "measure")
        lower = await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.lower_is_better)
        direction = query.measure in lower or reading.direction(query.measure)
        sides = [await _read(session, scope, side, query.measure) for side in query.sides()]
        ids = {one.value for side in sides for one in side.members if one.parameter == "failure"}
        labels = await failure_groups.labels(session, scope if query.quotes else Scope(scope.org_id), ids)
    # It imports NumPy and SciPy, and may take a second.
    return await asyncio.to_thread(sentences.explanation, query, sides, direction, labels)


async def _read(session: AsyncSession, scope: Scope, query: SessionFilter, measure: str) -> Sample:
    """In one statement, which numbers the runs and gives for each condition the numbers of those that meet it."""
    connection, runs = await session.connection(), await Runs.of(session, scope, query)
    in_slice = await connection.scalar(
        select(func.count()).select_from(runs.select(true()).limit(_MOST_RUNS + 1).subquery())
    )
    value = await runs.measure(measure)
    named = [(name, getattr(SessionRow, name)) for name in conditions.OF_COLUMNS]
    whose = None if await slicing.of_runs(session, scope, [measure]) else await runs.evaluator_of(measure)
    if whose:
        named.append(("evaluator_version", runs.result_of(whose).evaluator_version))
    keys = [
        key
        for key in sorted((await of_results(session, scope)).category_keys)
        if await runs.evaluator_of(key) != whose
    ]
    for key in keys[:_MOST_CATEGORY_KEYS]:
        named.append(("category", literal(write_pair(key, ""), Text) + await runs.category(key)))
    others = array([literal(trait(name, ""), Text) + column for name, column in named])
    newest = runs.select(
        value.label("value"),
        col(SessionRow.started_at),
        (func.length(SessionRow.agent_id).concat(":") + col(SessionRow.agent_id) + SessionRow.task_id).label(
            "task"
        ),
        func.array_cat(SessionRow.traits, others).label("traits"),
        *(of_a_run(name).label(f"length{place}") for place, name in enumerate(conditions.LENGTHS)),
    ).where(value.between(-conditions.LARGEST, conditions.LARGEST))
    limited = newest.order_by(col(SessionRow.started_at).desc()).limit(_MOST_RUNS).subquery()
    rows = (
        select(limited, (func.row_number().over() - 1).cast(Integer).label("number"))
        .cte("runs")
        .prefix_with("MATERIALIZED")
    )

    each = select(rows.c.number, func.unnest(rows.c.traits).label("trait")).subquery()
    common = (
        select(each.c.trait, func.array_agg(each.c.number).label("numbers"))
        .where(each.c.trait.is_not(None))
        .group_by(each.c.trait)
        .order_by(func.count().desc(), each.c.trait)
        .limit(conditions.MOST_READ)
        .subquery()
    )
    lengths = [rows.c[f"length{place}"] for place in range(len(conditions.LENGTHS))]
    members = select(func.json_object_agg(common.c.trait, common.c.numbers).cast(Text)).scalar_subquery()
    whole = select(
        members, func.min(rows.c.started_at), *map(func.array_agg, (rows.c.value, rows.c.task, *lengths))
    )
    by_trait, since, values, tasks, *its_lengths = (await connection.execute(whole)).one()
    return Sample(
        query,
        values or [],
        tasks or [],
        {
            Condition(*name.split(":", 1)): numbers
            for name, numbers in msgspec.json.decode(by_trait or "{}").items()
        },
        [one or [] for one in its_lengths],
        since if len(values or ()) == _MOST_RUNS else None,
        is_whole_slice=in_slice == len(values or ()),
    )
