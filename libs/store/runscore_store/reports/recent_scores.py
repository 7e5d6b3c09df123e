"""The latest values of a slice's measures, in the order in which their sessions ran."""

from collections import defaultdict
from typing import Any

from sqlalchemy import select
from sqlmodel import col

from runscore_contracts.states import EvaluationStatus
from runscore_domain.changes import HISTORY
from runscore_domain.like_runs import EarlierWindow, TimedValue, earlier_windows
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.bursts import QUESTION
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
            for row in await fetch_rows(session, _select_with_requests(slice, values.subquery().c)):
                task = (row.agent_id, row.task_id) if row.task_id else None
                found[row.key].append(TimedValue(row.started_at, task, row.value, row.question, row.user_id))
    return found


async def load_earlier_values(
    database: Database, slice: Slice, name: str, recent: list[TimedValue]
) -> dict[EarlierWindow, list[TimedValue]]:
    """Returns a measure's values at the hours of the `recent` ones, in earlier weeks and days."""
    found = {}
    for window in earlier_windows(recent):
        then = slice.with_filters(ts_from=window.start, ts_to=window.end)
        found[window] = (await load_recent_values(database, then, [name])).get(name, [])
    return found


def _select_with_requests(slice: Slice, values: Any) -> Any:
    is_its_run = col(SessionRow.session_id) == values.session_id, col(SessionRow.org_id) == slice.scope.org_id
    runs = select(*values, QUESTION, col(SessionRow.user_id)).where(*is_its_run)
    return runs.order_by(values.started_at, values.session_id)
