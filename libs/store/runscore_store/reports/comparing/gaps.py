"""The runs of each side that have no score."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, exists, false, func, literal, or_, select, true, union_all
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.comparisons import Gaps, PerSide
from runscore_contracts.dimensions import Source, columns_of
from runscore_contracts.measures import OF_LABELS, OF_RUNS
from runscore_contracts.queries.filters import EvaluationFilter
from runscore_contracts.queries.reports import CompareQuery
from runscore_store import slicing
from runscore_store.database.scope import Scope
from runscore_store.reports.comparing.sides import Side
from runscore_store.slicing import states
from runscore_store.tables.columns import Name
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.jobs import JobRow
from runscore_store.tables.scheduling import SessionChangeRow
from runscore_store.tables.sessions import SessionRow

_FLAGS = "sessions", "failed", "unscored", "waiting"


async def count(
    session: AsyncSession,
    scope: Scope,
    query: CompareQuery,
    sides: dict[str, Side],
    evaluators: Sequence[EvaluatorRow],
) -> tuple[Gaps, dict[str, Gaps]]:
    """Of all the evaluators together, and of each."""
    in_view = [one for one in slicing.in_view(evaluators, query.evaluator) if one.endpoint]
    counts: dict[str | None, dict[str, dict[str, int]]] = {None: {}}
    for name, side in sides.items():
        results = side.results.c
        flags = zip(_FLAGS, (true(), results.status != "done", false(), false()), strict=True)
        parts = [select(results.session_id, results.evaluator, *(flag.label(label) for label, flag in flags))]
        # A run with no result has no version, so it is on neither side.
        for evaluator in [] if query.is_of_results else in_view:
            parts.append(await _unscored(session, scope, side.query, evaluator))
        for whose, *figures in await (await session.connection()).execute(_counted(parts)):
            for field, figure in zip(Gaps.model_fields, figures, strict=True):
                counts.setdefault(whose, {}).setdefault(field, {})[name] = figure
    found = {
        whose: Gaps(**{field: PerSide(**figures) for field, figures in own.items()})
        for whose, own in counts.items()
    }
    return found[None], {whose: found[whose] for whose in sorted(filter(None, found))}


def _counted(parts: list[Any]) -> Any:
    """A row for each evaluator, and one with null for the sessions."""
    pairs = union_all(*parts).cte()
    flags = (func.bool_or(pairs.c[name]).label(name) for name in _FLAGS)
    sessions = select(*flags).group_by(pairs.c.session_id).subquery()

    def figures(rows: Any) -> list[Any]:
        missing = func.count().filter(or_(rows.c.failed, rows.c.unscored))
        return [*(func.count().filter(rows.c[name]) for name in _FLAGS), func.count(), missing]

    return union_all(
        select(pairs.c.evaluator, *figures(pairs)).group_by(pairs.c.evaluator),
        select(literal(None, Name), *figures(sessions)),
    )


async def _unscored(
    session: AsyncSession, scope: Scope, side: EvaluationFilter, evaluator: EvaluatorRow
) -> Select[*tuple[Any, ...]]:
    of_results: dict[str, object] = {
        name: [] for name in ("status", "category", *columns_of(Source.EVALUATION))
    }
    of_results["score_filters"] = [one for one in side.score_filters if one.startswith((*OF_RUNS, OF_LABELS))]
    is_changed = exists().where(
        col(SessionChangeRow.org_id) == scope.org_id,
        col(SessionChangeRow.session_id) == SessionRow.session_id,
    )
    is_waiting = or_(states.its_row(JobRow, evaluator.lane), is_changed.correlate(SessionRow))
    return select(
        col(SessionRow.session_id), literal(evaluator.name, Name), false(), false(), true(), is_waiting
    ).where(
        *await slicing.behind(session, scope, side.model_copy(update=of_results)),
        slicing.awaits(evaluator),
    )
