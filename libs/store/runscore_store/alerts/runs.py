"""The latest scores of a slice, in the order in which their sessions ran."""

from collections import defaultdict

from sqlalchemy import select
from sqlmodel import col

from runscore_domain.alerts import Run
from runscore_domain.changes import HISTORY
from runscore_domain.filters import AggregateQuery
from runscore_store import slicing
from runscore_store.database import Database
from runscore_store.evaluations.tables import EvaluationRow, ScoreRow
from runscore_store.facets.names import of_results
from runscore_store.scope import Scope

_COLUMNS = "position", "evaluator", "started_at", "session_id", "agent_id", "task_id"


async def latest(database: Database, scope: Scope, query: AggregateQuery) -> dict[str, list[Run]]:
    """Each evaluator apart, so that a sampled one has as long a history as the rest."""
    found: defaultdict[str, list[Run]] = defaultdict(list)
    async with database.snapshot() as session:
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
    return found
