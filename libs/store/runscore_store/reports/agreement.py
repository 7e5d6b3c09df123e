"""Reads the sessions of a slice that have a score, and those of them that have labels too."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Any

import sqlmodel
from sqlalchemy import ARRAY, DateTime, case, exists, func, literal, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import aliased
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.labels import Check, LabelSource
from runscore_contracts.measures import LABEL_PREFIX, reasoning_for
from runscore_contracts.queries.labels import AgreementQuery
from runscore_domain.labels.definitions import ANY_NUMBER, LabelDefinition, stored_spelling
from runscore_domain.labels.pairs import (
    FailedSessions,
    LabelAnswer,
    ScoreLabelPair,
    ScoreLabelPairs,
    default_pass_threshold,
)
from runscore_domain.labels.samples import DrawnRun, ScoredTotals, TotalsByVersionAndPeriod, draw_times
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.records.labels.keys import load_defined_keys
from runscore_store.reports.draws import Draw, find_fair_draws
from runscore_store.reports.labelled_sessions import (
    LabelledSession,
    failing_slice,
    load_labelled_sessions,
    load_skipped_draws,
)
from runscore_store.slicing.counting import is_later
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.operators import same_session
from runscore_store.slicing.resolving import load_label_keys, resolve_score
from runscore_store.slicing.selecting import LARGEST, count_sessions, select_scored_sessions, select_values
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.labels import CheckRow

_MOST_OTHER_DRAWS = 5


async def load_check(session: AsyncSession, scope: Scope, score: str) -> Check | None:
    """Returns the check that was saved for a score, or else one against labels that are named as the score is."""
    if row := await session.get(CheckRow, (scope.org_id, score)):
        return Check(**row.model_dump(exclude={"org_id"}))
    keys = await load_label_keys(session, scope)
    spellings = (stored_spelling(key, keys) for key in (score, score.partition("/")[2]))
    named_alike = [key for key in spellings if key in keys]
    return Check(score=score, label=named_alike[0]) if named_alike else None


async def store_check(database: Database, slice: Slice, check: Check) -> None:
    new = insert(CheckRow).values(org_id=slice.scope.org_id, **dict(check))
    async with database.session() as session:
        await resolve_score(session, slice, check.score)
        await session.exec(new.on_conflict_do_update(index_elements=["org_id", "score"], set_=dict(check)))


async def load_paired_labels(session: AsyncSession, slice: Slice, query: AgreementQuery) -> ScoreLabelPairs:
    score = await resolve_score(session, slice, query.score)
    check, defined = (
        await load_check(session, slice.scope, score.name),
        await load_defined_keys(session, slice.scope),
    )
    key = stored_spelling(query.label or (check.label if check else score.name.rpartition("/")[2]), defined)
    definition = defined[key].definition if key in defined else ANY_NUMBER
    paired = await _load_pairs(session, slice, score, query, key, definition)
    is_saved = check and stored_spelling(check.label, defined) == key
    saved = check if check and is_saved else Check.model_construct(score=score.name, label=key)
    # Where no scale is defined the random labels show it, or one stray label would move the corrected rate.
    labels = [value for run in paired.drawn for value in run.values]
    labels = labels or [said.number for one in paired.pairs for said in one.labels]
    scores = [value for run in paired.drawn for value in run.scores.values()] or [
        one.score for one in paired.pairs
    ]
    low, high = score.definition.low, score.definition.high
    for_scores = (
        query.threshold,
        saved.threshold,
        default_pass_threshold(scores) if low is None or high is None else (low + high) / 2,
    )
    for_labels = (
        query.label_threshold,
        saved.label_threshold,
        sum(definition.ends) / 2 if definition.ends else default_pass_threshold(labels),
    )
    first, second = (next(one for one in each if one is not None) for each in (for_scores, for_labels))
    return paired._replace(threshold=first, label_threshold=second)


async def _load_pairs(
    session: AsyncSession,
    slice: Slice,
    score: Measure,
    query: AgreementQuery,
    key: str,
    definition: LabelDefinition,
) -> ScoreLabelPairs:
    """The caller sets the thresholds, which depend on the values."""
    labelled = await load_labelled_sessions(session, slice, score, key, query.source)
    ids_by_draw: defaultdict[Draw, list[str]] = defaultdict(list)
    for session_id, one in labelled.items():
        for draw in {answer.draw for answer in one.answers if answer.drawn is not None}:
            ids_by_draw[draw].append(session_id)
    fair = await find_fair_draws(session, slice, score, ids_by_draw)
    pairs, drawn = [], {}
    for session_id, one in labelled.items():
        if run := _drawn_run(one, fair, definition):
            drawn[session_id] = run
        # A run whose new scoring failed keeps its last score, or the runs that are hard to score would drop out.
        result = one.counted or (one.results[-1] if one.has_failed else None)
        # End users do not outvote a reviewer.
        answers = [answer for answer in one.answers if answer.source != LabelSource.USER] or one.answers
        labels = [LabelAnswer(answer.number, answer.source) for answer in answers]
        if query.random:
            labels = [LabelAnswer(value, LabelSource.REVIEWER) for value in (run.values if run else ())]
        if result and labels:
            pairs.append(ScoreLabelPair(session_id, *result, labels))
    skipped = await load_skipped_draws(session, slice, score, key) if drawn else []
    others = Counter({draw: len(ids) for draw, ids in ids_by_draw.items() if draw not in fair})
    return ScoreLabelPairs(
        score.name,
        key,
        threshold=0,
        label_threshold=0,
        pairs=pairs,
        drawn=list(drawn.values()),
        other_draws=[draw.as_filters for draw, _ in others.most_common(_MOST_OTHER_DRAWS)],
        label_ends=definition.ends,
        skipped_runs=len({session_id for session_id, draw in skipped if draw in fair} - drawn.keys()),
        undrawn_share=max(fair.values(), default=0),
    )


def _drawn_run(
    labelled: LabelledSession, fair: Container[Draw], definition: LabelDefinition
) -> DrawnRun | None:
    drawn = [
        (answer.drawn, answer.drawn_at)
        for answer in labelled.answers
        if answer.drawn is not None and answer.draw in fair and definition.takes(answer.drawn)
    ]
    if not drawn:
        return None
    counted = [labelled.counted] if labelled.counted else []
    return DrawnRun(
        values=[value for value, _ in drawn],
        drawn_at=max(at for _, at in drawn),
        scores={result.version: result.score for result in (*labelled.results, *counted)},
        counted_versions=frozenset(result.version for result in counted),
    )


def failing_slices(slice: Slice, score: str, label: str) -> tuple[Slice, Slice]:
    """Returns the slice's runs whose latest scoring failed, and the labelled ones among them."""
    failing = failing_slice(slice, Measure.named(slice, score))
    return failing, failing.in_range(LABEL_PREFIX + label)


async def count_failed(session: AsyncSession, slice: Slice, paired: ScoreLabelPairs) -> FailedSessions:
    failing, labelled = failing_slices(slice, paired.score, paired.label)
    sessions = await count_sessions(session, failing)
    return FailedSessions(sessions, sessions and await count_sessions(session, labelled))


async def count_scored(
    session: AsyncSession, slice: Slice, paired: ScoreLabelPairs
) -> TotalsByVersionAndPeriod:
    """Counts all the slice's sessions that have the score, labelled or not."""
    score = Measure.named(slice, paired.score)
    result: Any
    asks_of_sessions = slice.filter.evaluation_state or slice.filter.evaluated == "not_yet"
    if slice.counts_only_the_latest and not (
        slice.filter.evaluator or slice.tests_results or asks_of_sessions
    ):
        # Such a slice's results are its sessions, so no session's row need be read.
        value, result = col(ScoreRow.value), EvaluationRow
        rows = select_values(slice, score).where(
            value.between(-LARGEST, LARGEST), col(result.evaluator) == score.evaluator
        )
    else:
        rows, lookup = select_scored_sessions(slice, score)
        value, result = lookup.value, lookup.result
    times = literal(draw_times(paired.drawn), ARRAY(DateTime(timezone=True)))
    period = func.width_bucket(_time_of_joining(result), times).label("period")
    each = rows.with_only_columns(result.evaluator_version, period, value).subquery()
    totals = func.count(), func.count().filter(each.c.value >= paired.threshold), func.sum(each.c.value)
    groups = each.c.evaluator_version, each.c.period
    found: TotalsByVersionAndPeriod = {}
    for version, its_period, *its_totals in await fetch_rows(
        session, select(*groups, *totals).group_by(*groups)
    ):
        found.setdefault(version, {})[its_period] = ScoredTotals(*its_totals)
    return found


def _time_of_joining(result: Any) -> Any:
    """Returns when a session joined the evaluator's scored ones: at its start, or when a backfill first scored it."""
    earlier: Any = aliased(EvaluationRow)
    is_earlier = earlier.evaluator == result.evaluator, is_later(result, earlier)
    was_scored = exists().where(*same_session(earlier, result), *is_earlier).correlate_except(earlier)
    return case(
        (result.backfill_id.is_(None), result.started_at),
        (was_scored, result.started_at),
        else_=result.completed_at,
    )


async def load_reasoning_by_session(
    session: AsyncSession, scope: Scope, score: str, pairs: Sequence[ScoreLabelPair]
) -> dict[str, str | None]:
    """Returns what the evaluator said of each pair's score, by session."""
    positions = col(EvaluationRow.position).in_([one.evaluation for one in pairs])
    results = sqlmodel.select(EvaluationRow).where(col(EvaluationRow.org_id) == scope.org_id, positions)
    found = [Evaluation.model_validate(row, from_attributes=True) for row in await session.exec(results)]
    return {one.session_id: reasoning_for(one, score) for one in found}
