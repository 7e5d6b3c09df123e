"""Counts the runs of each side that have no score."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import false, func, label, literal, or_, select, true, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import Gaps
from runscore_contracts.states import EvaluationStatus
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.bursts import Bursts
from runscore_store.slicing import states
from runscore_store.slicing.operators import one_of
from runscore_store.slicing.selecting import Rows, result_conditions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.columns import Name
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.jobs import JobRow
from runscore_store.tables.sessions import SessionRow

_FLAGS = "sessions", "failed", "unscored", "waiting"


async def count_gaps(
    session: AsyncSession, sides: dict[str, Slice], bursts: Sequence[Bursts], *, with_unscored: bool
) -> tuple[Gaps, dict[str, Gaps]]:
    """Returns the gaps of all the evaluators together, and those of each."""
    found: defaultdict[str | None, Gaps] = defaultdict(Gaps)
    for (name, side), its_bursts in zip(sides.items(), bursts, strict=True):
        has_failed = col(EvaluationRow.status) != EvaluationStatus.DONE
        flags = map(label, _FLAGS, (true(), has_failed, false(), false()))
        results = select(col(EvaluationRow.session_id), col(EvaluationRow.evaluator), *flags)
        unscored = [_select_unscored(side, one) for one in side.evaluators if one.enabled and with_unscored]
        counts = _select_counts([results.where(*result_conditions(side)), *unscored], its_bursts.repeats)
        for evaluator, *figures in await fetch_rows(session, counts):
            for field, figure in zip(Gaps.model_fields, figures, strict=True):
                setattr(getattr(found[evaluator], field), name, figure)
    return found[None], {evaluator: found[evaluator] for evaluator in sorted(filter(None, found))}


def _select_counts(parts: list[Rows], repeats: list[str]) -> Any:
    """Selects a row for each evaluator, and one with null for the sessions, with the fields of `Gaps`."""
    pairs = union_all(*parts).cte()
    flags = (func.bool_or(pairs.c[name]).label(name) for name in _FLAGS)
    sessions = select(pairs.c.session_id, *flags).group_by(pairs.c.session_id).subquery()

    def figures(rows: Any) -> list[Any]:
        is_missing, is_a_repeat = or_(rows.c.failed, rows.c.unscored), one_of(rows.c.session_id, repeats)
        tests = *(rows.c[name] for name in _FLAGS), true(), is_missing, is_a_repeat, is_missing & is_a_repeat
        return [func.count().filter(test) for test in tests]

    by_evaluator = select(pairs.c.evaluator, *figures(pairs)).group_by(pairs.c.evaluator)
    return union_all(by_evaluator, select(literal(None, Name), *figures(sessions)))


def _select_unscored(side: Slice, evaluator: EvaluatorRow) -> Rows:
    is_waiting = or_(states.has_row_in(JobRow, evaluator.lane), states.has_a_change_waiting())
    columns = SessionRow.session_id, literal(evaluator.name, Name), false(), false(), true(), is_waiting
    return select_sessions(side.awaiting_a_result().with_filters(evaluator=[evaluator.name]), *columns)
