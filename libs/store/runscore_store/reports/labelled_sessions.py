"""Reads the labels of a slice's sessions, and every result that gave those sessions a score."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Text, and_, cast, func, literal_column, select
from sqlalchemy.orm import aliased
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.labels import LabelSource
from runscore_contracts.states import EvaluationStatus
from runscore_domain.errors import QueryTooSlowError
from runscore_store.database.fetching import fetch_rows
from runscore_store.reports.draws import Draw
from runscore_store.slicing.counting import counted_result_conditions
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.operators import one_of_unbounded, same_session
from runscore_store.slicing.selecting import LARGEST, Rows, select_scored_sessions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.labels import DRAWN_AT, LabelRow, ReviewItemRow, ReviewRow
from runscore_store.tables.sessions import SessionRow

_MOST_ROWS = 200_000
_IS_SKIPPED: Any = literal_column("""'$.*.state ? (@ == "skipped")'""")


class ScoredResult(NamedTuple):
    score: float
    position: int
    version: str | None


class StoredAnswer(NamedTuple):
    number: float
    source: str
    drawn: float | None
    drawn_at: datetime
    draw: Draw


class LabelledSession(NamedTuple):
    answers: list[StoredAnswer]
    results: list[ScoredResult]
    """These are in order, the oldest first."""
    counted: ScoredResult | None
    has_failed: bool


def failing_slice(slice: Slice, score: Measure) -> Slice:
    """Returns the slice's runs whose latest scoring by the score's evaluator failed."""
    runs = slice.without_result_tests().including_unscored()
    return runs.with_filters(evaluator=[score.evaluator], evaluated="latest").only_failed()


def _with_earlier_results(slice: Slice, score: Measure) -> Slice:
    is_in_view = slice.counts_results_by(score.evaluator or "") and slice.filter.evaluated != "not_yet"
    return slice.with_filters(evaluated="any") if is_in_view else slice


async def _fetch_bounded(session: AsyncSession, rows: Rows) -> Sequence[Any]:
    found = await fetch_rows(session, rows.limit(_MOST_ROWS + 1))
    if len(found) > _MOST_ROWS:
        raise QueryTooSlowError(f"the slice has over {_MOST_ROWS:,} labels; narrow its time range or filters")
    return found


def _draw_columns(table: Any, score: Measure) -> tuple[Any, Any]:
    return cast(table.slice, Text), cast(table.evaluator_filters[score.evaluator], Text)


async def load_labelled_sessions(
    session: AsyncSession, slice: Slice, score: Measure, key: str, sources: Sequence[LabelSource]
) -> dict[str, LabelledSession]:
    """Returns the sessions that have a number as their label and have ever had the score, in the order of their ids."""
    its_labels = [col(LabelRow.org_id) == slice.scope.org_id, col(LabelRow.key) == key]
    its_labels += [
        col(LabelRow.number).is_not(None),
        *([col(LabelRow.source).in_(sources)] if sources else []),
    ]
    is_labelled = col(SessionRow.session_id).in_(
        select(col(LabelRow.session_id)).where(*its_labels).correlate(None)
    )
    results = _select_all_results(slice, score).where(is_labelled).subquery()
    said = col(LabelRow.id), col(LabelRow.number), col(LabelRow.source), col(LabelRow.drawn), DRAWN_AT
    is_its_label = and_(col(LabelRow.session_id) == results.c.session_id, *its_labels)
    listed = select(results, *said, *_draw_columns(LabelRow, score)).join_from(
        results, LabelRow, is_its_label
    )
    answers: defaultdict[str, dict[int, StoredAnswer]] = defaultdict(dict)
    scored: defaultdict[str, dict[int, ScoredResult]] = defaultdict(dict)
    for session_id, value, position, version, label_id, *answer, drawn_from, covered in await _fetch_bounded(
        session, listed
    ):
        answers[session_id][label_id] = StoredAnswer._make((*answer, Draw(drawn_from, covered)))
        scored[session_id][position] = ScoredResult(value, position, version)
    if not answers:
        return {}
    in_slice = await _fetch_bounded(session, select_scored_sessions(slice, score)[0].where(is_labelled))
    counted = {session_id: ScoredResult._make(result) for session_id, *result in in_slice}
    failing = select_sessions(failing_slice(slice, score), SessionRow.session_id).where(is_labelled)
    failed = {session_id for (session_id,) in await _fetch_bounded(session, failing)}
    return {
        session_id: LabelledSession(
            [answer for _, answer in sorted(answers[session_id].items())],
            [result for _, result in sorted(scored[session_id].items())],
            counted.get(session_id),
            session_id in failed,
        )
        for session_id in sorted(answers)
    }


def _select_all_results(slice: Slice, score: Measure) -> Rows:
    """Selects each result that has the score and meets the slice's tests of results, superseded or not."""
    widened, evaluator = _with_earlier_results(slice, score), score.evaluator or ""
    result: Any = aliased(EvaluationRow)
    number: Any = aliased(ScoreRow)
    its_results = [*same_session(result, SessionRow), result.evaluator == evaluator]
    its_results.append(result.status == EvaluationStatus.DONE)
    if widened is not slice:
        its_results += counted_result_conditions(widened.with_filters(evaluator=[evaluator]), result)
    is_the_score = number.evaluation == result.position, one_of_unbounded(number.key, [score.name])
    columns = SessionRow.session_id, number.value, result.position, result.evaluator_version
    joined = (
        select_sessions(widened, *columns).join(result, and_(*its_results)).join(number, and_(*is_the_score))
    )
    return joined.where(number.value.between(-LARGEST, LARGEST))


async def load_skipped_draws(
    session: AsyncSession, slice: Slice, score: Measure, key: str
) -> list[tuple[str, Draw]]:
    """Returns the scored sessions that a review drew at random and a reviewer skipped, each with its draw."""
    its_reviews = ReviewRow.org_id == slice.scope.org_id, ReviewRow.key == key, ReviewRow.draw == "random"
    skipped: Any = select(col(ReviewItemRow.session_id), *_draw_columns(ReviewRow, score)).join_from(
        ReviewItemRow, ReviewRow
    )
    skipped = skipped.where(*its_reviews, func.jsonb_path_exists(ReviewItemRow.turns, _IS_SKIPPED))
    if not (rows := await _fetch_bounded(session, skipped)):
        return []
    is_skipped = col(SessionRow.session_id).in_(skipped.with_only_columns(ReviewItemRow.session_id))
    scored = await _fetch_bounded(session, select_scored_sessions(slice, score)[0].where(is_skipped))
    in_slice = {row.session_id for row in scored}
    return [(session_id, Draw(*draw)) for session_id, *draw in rows if session_id in in_slice]
