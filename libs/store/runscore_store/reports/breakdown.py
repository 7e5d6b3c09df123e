"""Groups the sessions of a slice by a dimension. One that has several values counts in each."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, Text, case, func, select
from sqlalchemy.dialects.postgresql import ARRAY, array
from sqlmodel import col

from runscore_contracts.causes import Breakdown, Figures, Group, Rest
from runscore_contracts.dimensions import DIMENSIONS, Source, trait
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.fields import split_commas
from runscore_contracts.measures import is_of_a_run
from runscore_contracts.queries.reports import BreakdownQuery
from runscore_contracts.queries.syntax import Grouping
from runscore_domain import facets
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.slicing.measured import Runs
from runscore_store.slicing.values import check_measures
from runscore_store.tables.sessions import SessionRow

# A sum of larger values could overflow.
_LARGEST = 1e150


async def breakdown(database: Database, scope: Scope, query: BreakdownQuery) -> Breakdown:
    async with database.snapshot(scope) as session:
        connection, runs = await session.connection(), await Runs.of(session, scope, query)
        names = await _measures(runs, query)
        values = [(await runs.measure(name)).label(f"m{place}") for place, name in enumerate(names)]
        value = (await _value(runs, query.grouping, names[0])).label("value")
        rows = runs.select(
            col(SessionRow.session_id), col(SessionRow.unpriced_calls), value, *values
        ).subquery()
        grouped = select(rows.c.value, *_figures(rows, len(names))).group_by(rows.c.value)
        found = (
            await connection.execute(
                grouped.order_by(func.count().desc(), rows.c.value).limit(query.limit + 1)
            )
        ).all()
        groups = [
            Group(value=value, **dict(_read(names, figures))) for value, *figures in found[: query.limit]
        ]
        other = None
        if len(found) > query.limit:
            listed = [one.value for one in groups]
            is_named = slicing.one_of(rows.c.value, list(filter(None, listed)))
            is_listed = case((rows.c.value.is_(None), None in listed), else_=is_named)
            rest = (
                select(*(one for one in rows.c if one.name != "value"))
                .where(~is_listed)
                .distinct()
                .subquery()
            )
            other = _read(names, (await connection.execute(select(*_figures(rest, len(names))))).one())
        if query.by == "failure":
            labels = await failure_groups.labels(session, scope, [one.value for one in groups if one.value])
            for one in groups:
                one.label = labels.get(one.value or "")
    return Breakdown(measures=names, groups=groups, other=other)


async def _measures(runs: Runs, query: BreakdownQuery) -> list[str]:
    session, scope = runs.session, runs.scope
    if names := await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.measures):
        await check_measures(session, scope, names, "measures")
        return list(dict.fromkeys(names))
    return list(dict.fromkeys([*await runs.usual_scores(), "run/cost_usd"]))


async def _value(runs: Runs, by: Grouping, first_measure: str) -> Any:
    if by.parameter == "category":
        return await runs.category(by.key)
    source = DIMENSIONS[by.parameter].source
    if source is Source.EVALUATION:
        whose = DEFAULT_EVALUATOR if is_of_a_run(first_measure) else await runs.evaluator_of(first_measure)
        return getattr(runs.result_of("".join(split_commas(runs.query.evaluator)[:1]) or whose), by.parameter)
    if by.parameter in SessionRow.model_fields:
        return getattr(SessionRow, by.parameter)
    start = trait(by.parameter, by.filter_value(""))
    traits = func.unnest(SessionRow.traits).table_valued("trait").render_derived().lateral()
    runs.tables = runs.tables.outerjoin(traits, func.starts_with(traits.c.trait, start))
    return func.substr(traits.c.trait, len(start) + 1, type_=Text)


def _figures(rows: Any, measures: int) -> list[Any]:
    found: list[Any] = [func.count(), func.count().filter(rows.c.unpriced_calls > 0)]
    for value in (rows.c[f"m{place}"] for place in range(measures)):
        middles = func.percentile_cont(array([0.5, 0.95], type_=Double), type_=ARRAY(Double)).within_group(
            value
        )
        found += func.count(value), func.sum(value).filter(value.between(-_LARGEST, _LARGEST)), middles
        found.append(func.bool_and(value.between(-_LARGEST, _LARGEST)))
    return found


def _read(names: list[str], row: Sequence[Any]) -> Rest:
    measures = {}
    for place, name in enumerate(names):
        count, total, middles, is_summed = row[2 + 4 * place : 6 + 4 * place]
        total = float(f"{total:.14g}") if is_summed else None
        p50, p95 = middles or (None, None)
        measures[name] = Figures(
            count=count, avg=None if total is None else total / count, p50=p50, p95=p95, sum=total
        )
    return Rest(sessions=row[0], unpriced_sessions=row[1], measures=measures)
