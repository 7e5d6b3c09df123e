"""The latest values of a slice's measures, in the order in which their sessions ran."""

from collections import defaultdict

from sqlalchemy import select
from sqlmodel import col

from runscore_contracts.states import EvaluationStatus
from runscore_domain.alerts import TimedValue
from runscore_domain.changes import HISTORY
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.commonest import KeysInView
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.selecting import result_conditions, select_scores, select_values
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.sessions import SessionRow


async def load_recent_values(
    database: Database, slice: Slice, names: list[str]
) -> dict[str, list[TimedValue]]:
    """With no names it returns every score. Each evaluator is read apart, so a sampled one has as long a history."""
    in_view = KeysInView(names or None).conditions_on(ScoreRow.key)
    each = []
    for evaluator in filter(slice.counts_results_by, slice.catalogue.evaluators_with_results):
        its_answers = (
            col(EvaluationRow.evaluator) == evaluator,
            col(EvaluationRow.status) == EvaluationStatus.DONE,
        )
        results = (
            select(col(EvaluationRow.position)).where(*result_conditions(slice), *its_answers).correlate(None)
        )
        newest = results.order_by(col(EvaluationRow.started_at).desc()).limit(HISTORY)
        each.append(select_scores(slice).where(col(EvaluationRow.position).in_(newest), *in_view))
    for measure in (Measure.named(slice, name) for name in names if not slice.evaluator_of(name)):
        values = select_values(slice, measure, ended_only=True)
        each.append(values.order_by(col(SessionRow.started_at).desc()).limit(HISTORY))
    found: defaultdict[str, list[TimedValue]] = defaultdict(list)
    async with database.snapshot(slice.scope) as session:
        for values in each:
            for row in await fetch_rows(
                session, select(values.subquery()).order_by("started_at", "session_id")
            ):
                found[row.key].append(
                    TimedValue(
                        row.started_at, (row.agent_id, row.task_id) if row.task_id else None, row.value
                    )
                )
    return found
