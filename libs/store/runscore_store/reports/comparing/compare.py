"""Puts a comparison together."""

import asyncio
from collections.abc import Sequence
from typing import Any

from sqlalchemy import CTE, select, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import Comparison, NotCompared
from runscore_contracts.measures import name_of
from runscore_contracts.queries.reports import CompareQuery
from runscore_contracts.reading import Reading
from runscore_domain import facets, gate
from runscore_domain.statistics import compare_means
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records import definitions
from runscore_store.reports import spend
from runscore_store.reports.commonest import Commonest, commonest
from runscore_store.reports.comparing import gaps, units
from runscore_store.reports.comparing.sides import Side
from runscore_store.slicing.values import check_measures
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow

_SEARCHED_FOR_KEYS = 1000
_MOST_VERSIONS = 10


async def compare(
    database: Database, scope: Scope, query: CompareQuery, evaluators: Sequence[EvaluatorRow]
) -> Comparison:
    reading = Reading(await definitions.every(database, scope))
    async with database.snapshot(scope) as session:
        names = {
            field: await slicing.resolve_names(session, scope, facets.SCORE_KEY, getattr(query, field))
            for field in ("lower_is_better", "measures", "featured_keys")
        }
        await check_measures(session, scope, names["measures"], "measures")
        await slicing.check_evaluators(session, scope, query.evaluator, evaluators)
        of_runs = await slicing.of_runs(session, scope, names["featured_keys"])
        names["measures"] = list(dict.fromkeys([*names["measures"], *of_runs]))
        query = query.model_copy(update=names)
        sides = {
            name: await Side.of(session, scope, query.side(getattr(query, name)), query.measures)
            for name in ("baseline", "candidate")
        }
        overall, of_each = await gaps.count(session, scope, query, sides, evaluators)
        positions = union_all(*(select(side.results.c.position) for side in sides.values()))
        in_view = (
            Commonest(query.featured_keys)
            if query.featured_keys
            else await commonest(session, scope, positions)
        )
        connection, (baseline, candidate) = await session.connection(), sides.values()
        shared = await connection.scalar(baseline.count_shared_with(candidate)) or 0
        pairs_runs = shared > 0 and query.tells_results_apart
        evidence = await units.gather(
            connection, baseline, candidate, query.by, in_view, pairs_runs=pairs_runs
        )
        newest = {name: await _newest(session, side.results) for name, side in sides.items()}
        costs = {name: await spend.of_sessions(session, side.sessions) for name, side in sides.items()}
    not_compared: NotCompared = {
        one.key: "only_baseline" if one.baseline.runs else "only_candidate"
        for one in evidence
        if not (one.baseline.runs and one.candidate.runs)
    }
    keys = {
        name_of(evaluator, key)
        for rows in newest.values()
        for evaluator, scores, _ in rows
        for key in scores or {}
    }
    versions = {
        name: sorted({row[2] for row in rows if row[2]})[:_MOST_VERSIONS] for name, rows in newest.items()
    }
    keys &= set(in_view.keys or keys)
    for key in sorted(keys - {one.key for one in evidence} - not_compared.keys()):
        not_compared[key] = "not_a_number"

    def conclude() -> Comparison:
        scores = compare_means(evidence, lambda key: key in query.lower_is_better or reading.direction(key))
        unpriced = gate.doubt_the_cost(scores, *costs.values()) if gate.COST in baseline.of_runs else []
        return Comparison(
            **dict(overall),
            scores=scores,
            not_compared=not_compared,
            keys_left_out=in_view.left_out,
            on_both_sides=0 if pairs_runs else shared,
            evaluators=of_each,
            evaluator_versions=versions,
            spend=costs,
            gate=gate.decide(
                [one for one in scores if one.key not in not_compared],
                not_compared,
                overall,
                of_each,
                query,
                in_view.left_out,
                unpriced,
            ),
        )

    # The first call imports SciPy, which takes a second.
    return await asyncio.to_thread(conclude)


async def _newest(session: AsyncSession, side: CTE) -> Sequence[Any]:
    """Only the numbers among the scores have a table to be listed from."""
    newest = (
        select(side.c.position)
        .where(side.c.status == "done")
        .order_by(side.c.completed_at.desc(), side.c.position.desc())
    )
    results = select(
        col(EvaluationRow.evaluator), col(EvaluationRow.scores), col(EvaluationRow.evaluator_version)
    ).where(col(EvaluationRow.position).in_(newest.limit(_SEARCHED_FOR_KEYS)))
    return (await (await session.connection()).execute(results)).all()
