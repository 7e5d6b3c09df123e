"""Writes sessions as CSV."""

from collections.abc import AsyncIterator

from runscore_contracts import spreadsheets
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.limits import MAX_SCORE_COLUMNS
from runscore_contracts.measures import measure_name
from runscore_contracts.sessions import Session

_NAMES = ("session_id", "agent_id", "environment", "release")
_COUNTS = ("event_count", "error_count", "input_tokens", "output_tokens", "cached_input_tokens")
_SESSION_FIELDS = (*_NAMES, "started_at", "ended_at", *_COUNTS, "evaluation_state")
_SPENDING = ("duration_ms", "tool_calls", "cost_usd", "unpriced_calls")
_RUN_FIELDS = ("goal", "user_id", "task_id", "outcome", *_SPENDING, "tags")
_EVALUATION_FIELDS = ("status", "error", "summary", "evaluator_version")


async def stream_sessions_csv(
    keys: list[tuple[str, str]], evaluators: list[str], pages: AsyncIterator[list[Session]]
) -> AsyncIterator[str]:
    """Each of the `keys` is an evaluator with a score key, and the commonest comes first.

    Unless `default` is alone, each evaluator has columns of its own.
    """
    has_more, keys = len(keys) > MAX_SCORE_COLUMNS, sorted(keys[:MAX_SCORE_COLUMNS])
    each = sorted({*evaluators, *(evaluator for evaluator, _ in keys)})
    each = [] if each == [DEFAULT_EVALUATOR] else each
    headings = [*_SESSION_FIELDS, *_EVALUATION_FIELDS, *(f"score:{measure_name(*key)}" for key in keys)]
    headings += [f"{name}:{evaluator}" for evaluator in each for name in ("state", "status", "error")]
    headings += [*_RUN_FIELDS, *[f"scores past the limit of {MAX_SCORE_COLUMNS} columns"] * has_more]
    in_columns = set(keys)
    yield spreadsheets.BYTE_ORDER_MARK + spreadsheets.csv_text([headings])
    async for sessions in pages:
        yield spreadsheets.csv_text(
            _session_csv_row(session, keys, each)
            + ([_scores_without_a_column(session, in_columns)] if has_more else [])
            for session in sessions
        )


def _session_csv_row(session: Session, keys: list[tuple[str, str]], each: list[str]) -> list[object]:
    results = {name: standing.latest for name, standing in session.evaluators.items() if standing.latest}
    # As in the grid, a failed result is shown before any other.
    shown = next((result for result in results.values() if result.error), session.latest_evaluation)
    row: list[object] = [
        *(getattr(session, name) for name in _SESSION_FIELDS),
        *(getattr(shown, name, None) for name in _EVALUATION_FIELDS),
        *((results[name].scores or {}).get(key) if name in results else None for name, key in keys),
    ]
    for name in each:
        standing, result = session.evaluators.get(name), results.get(name)
        row += standing and standing.state, result and result.status, result and result.error
    return row + [getattr(session, name) for name in _RUN_FIELDS]


def _scores_without_a_column(session: Session, in_columns: set[tuple[str, str]]) -> dict[str, object]:
    return {
        measure_name(name, key): value
        for name, standing in session.evaluators.items()
        for key, value in ((standing.latest and standing.latest.scores) or {}).items()
        if (name, key) not in in_columns
    }
