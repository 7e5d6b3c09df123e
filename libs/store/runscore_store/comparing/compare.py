"""Puts a comparison together."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import CTE, select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import Comparison
from runscore_domain import facets, gate
from runscore_domain.filters import CompareQuery
from runscore_domain.measures import name_of
from runscore_domain.reading import Reading
from runscore_domain.statistics import compare_means
from runscore_store import slicing
from runscore_store.comparing import gaps, units
from runscore_store.comparing.sides import newest_per_session
from runscore_store.database import Database
from runscore_store.evaluations.tables import EvaluationRow
from runscore_store.evaluators.tables import EvaluatorRow
from runscore_store.measures import definitions
from runscore_store.scope import Scope

_SEARCHED_FOR_KEYS = 1000


async def compare(
    database: Database, scope: Scope, query: CompareQuery, evaluators: Sequence[EvaluatorRow]
) -> Comparison:
    reading = Reading(await definitions.every(database, scope))
    async with database.snapshot() as session:
        sides = {
            name: await newest_per_session(session, scope, query.side(getattr(query, name)), name)
            for name in ("baseline", "candidate")
        }
        overall, of_each = await gaps.count(session, scope, query, sides, evaluators)
        evidence, not_compared = await units.gather(session, scope, query, sides)
        keys = {key for side in sides.values() for key in await _keys_of_any_kind(session, side)}
        lower = await slicing.resolve_names(session, scope, facets.SCORE_KEY, query.lower_is_better)
    for key in sorted(keys - {one.key for one in evidence} - not_compared.keys()):
        not_compared[key] = "not_a_number"

    def conclude() -> Comparison:
        scores = compare_means(evidence, lambda key: key in lower or reading.direction(key))
        return Comparison(
            **dict(overall),
            scores=scores,
            not_compared=not_compared,
            evaluators=of_each,
            gate=gate.decide(
                [one for one in scores if one.key not in not_compared], not_compared, overall, of_each
            ),
        )

    # The first call imports SciPy, which takes a second.
    return await asyncio.to_thread(conclude)


async def _keys_of_any_kind(session: AsyncSession, side: CTE) -> set[str]:
    """Of the newest results, because only the numbers have a table to be listed from."""
    newest = select(side.c.position).where(side.c.status == "done").order_by(side.c.position.desc())
    results = select(col(EvaluationRow.evaluator), col(EvaluationRow.scores)).where(
        col(EvaluationRow.position).in_(newest.limit(_SEARCHED_FOR_KEYS))
    )
    rows = await (await session.connection()).execute(results)
    return {name_of(evaluator, key) for evaluator, scores in rows for key in scores or {}}
