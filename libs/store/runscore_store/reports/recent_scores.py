"""The latest scores of a slice, in the order in which their sessions ran."""

from collections import defaultdict

from sqlalchemy import select
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.queries.reports import AggregateQuery
from runscore_domain.alerts import Run
from runscore_domain.changes import HISTORY
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.facets.names import of_results
from runscore_store.slicing.values import of_a_run
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.sessions import SessionRow

_COLUMNS = "position", "evaluator", "started_at", "session_id", "agent_id", "task_id"


async def latest(database: Database, scope: Scope, query: AggregateQuery) -> dict[str, list[Run]]:
    """Each evaluator apart, so that a sampled one has as long a history as the rest."""
    found: defaultdict[str, list[Run]] = defaultdict(list)
    async with database.snapshot(scope) as session:
        where = await slicing.evaluations(session, scope, query)
        for evaluator in (await of_results(session, scope)).evaluators:
            runs = (
                select(*(getattr(EvaluationRow, name) for name in _COLUMNS))
                .where(*where, col(EvaluationRow.evaluator) == evaluator, col(EvaluationRow.status) == "done")
                .order_by(col(EvaluationRow.started_at).desc())
                .limit(HISTORY)
                .subquery()
            )
            scores = select(
                col(ScoreRow.key), runs.c.started_at, runs.c.agent_id, runs.c.task_id, col(ScoreRow.value)
            ).where(
                col(ScoreRow.evaluation) == runs.c.position,
                *await slicing.unshadowed(session, scope, query, runs.c.evaluator, ScoreRow.key),
                *([slicing.one_of(ScoreRow.key, query.featured_keys)] if query.featured_keys else []),
            )
            rows = await (await session.connection()).execute(
                scores.order_by(runs.c.started_at, runs.c.session_id)
            )
            for key, started_at, agent_id, task_id, value in rows:
                found[key].append(Run(started_at, (agent_id, task_id) if task_id else None, value))
        for key in await slicing.of_runs(session, scope, query.featured_keys):
            found[key] = await _of_runs(session, scope, query, key)
    return found


async def _of_runs(session: AsyncSession, scope: Scope, query: AggregateQuery, key: str) -> list[Run]:
    """One that is still going has only a part of its cost."""
    value, started_at = of_a_run(key), col(SessionRow.started_at)
    newest = select(started_at, col(SessionRow.agent_id), col(SessionRow.task_id), value).where(
        *await slicing.behind(session, scope, query),
        value.is_not(None),
        col(SessionRow.ended_at).is_not(None),
    )
    rows = await (await session.connection()).execute(newest.order_by(started_at.desc()).limit(HISTORY))
    return [
        Run(at, (agent_id, task_id) if task_id else None, value) for at, agent_id, task_id, value in rows
    ][::-1]
