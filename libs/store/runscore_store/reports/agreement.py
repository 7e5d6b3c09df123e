"""Reads the sessions of a slice that have a score, and those of them that have labels too."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from itertools import groupby
from typing import Any

import sqlmodel
from sqlalchemy import Text, and_, cast, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.labels import Check, LabelSource
from runscore_contracts.measures import reasoning_for
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.labels import AgreementQuery
from runscore_domain.errors import QueryTooSlowError
from runscore_domain.labels.definitions import stored_spelling
from runscore_domain.labels.pairs import (
    LabelAnswer,
    ScoredSessionTotals,
    ScoreLabelPair,
    ScoreLabelPairs,
    default_pass_threshold,
)
from runscore_domain.labels.slices import is_slice_within
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_row, fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.records.labels.keys import load_defined_keys
from runscore_store.reports.cells import Cell, load_distributions
from runscore_store.reports.tallied import can_be_tallied, load_tallied_part
from runscore_store.slicing.measure import Measure
from runscore_store.slicing.resolving import load_label_keys, resolve_score
from runscore_store.slicing.selecting import LARGEST, select_scored_sessions, select_values
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.labels import CheckRow, LabelRow
from runscore_store.tables.sessions import SessionRow
from runscore_store.tables.tallies import TallyRow

_MOST_LABELS = 200_000
_WEEK = timedelta(weeks=1)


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
    check = await load_check(session, slice.scope, score.name)
    key = query.label or (check.label if check else score.name.rpartition("/")[2])
    defined = await load_defined_keys(session, slice.scope)
    key = stored_spelling(key, defined)
    ends = defined[key].definition.ends if key in defined else None
    saved = (
        check
        if check and stored_spelling(check.label, defined) == key
        else Check.model_construct(score=score.name, label=key)
    )
    pairs, other_draws = await _load_pairs(session, slice, score, query, key)
    # The random labels set the scales, or one stray label would move the corrected rate.
    drawn = [one for one in pairs if one.randomly_drawn_values]
    labels = [value for one in drawn for value in one.randomly_drawn_values]
    labels = labels or [said.number for one in pairs for said in one.labels]
    low, high = score.definition.low, score.definition.high
    scores = (one.score for one in drawn or pairs)
    middle = default_pass_threshold(scores) if low is None or high is None else (low + high) / 2
    for_scores = query.threshold, saved.threshold, middle
    for_labels = (
        query.label_threshold,
        saved.label_threshold,
        sum(ends) / 2 if ends else default_pass_threshold(labels),
    )
    first, second = (next(one for one in each if one is not None) for each in (for_scores, for_labels))
    return ScoreLabelPairs(score.name, key, first, second, pairs, other_draws)


async def _load_pairs(
    session: AsyncSession, slice: Slice, score: Measure, query: AgreementQuery, key: str
) -> tuple[list[ScoreLabelPair], list[dict[str, Any]]]:
    """Returns the pairs, and the filters of the commonest random draws that do not count for this slice."""
    its_labels = [col(LabelRow.org_id) == slice.scope.org_id, col(LabelRow.key) == key]
    its_labels += [col(LabelRow.source).in_(query.source)] if query.source else []
    is_labelled = col(SessionRow.session_id).in_(select(col(LabelRow.session_id)).where(*its_labels))
    scores = select_scored_sessions(slice, score)[0].where(is_labelled).subquery()
    said = col(LabelRow.number), col(LabelRow.source), col(LabelRow.drawn), cast(LabelRow.slice, Text)
    is_its_label = and_(col(LabelRow.session_id) == scores.c.session_id, *its_labels)
    listed = select(scores, *said).join_from(scores, LabelRow, is_its_label)
    listed = listed.where(col(LabelRow.number).is_not(None)).order_by(scores.c.session_id, col(LabelRow.id))
    rows = await fetch_rows(session, listed.limit(_MOST_LABELS + 1))
    if len(rows) > _MOST_LABELS:
        raise QueryTooSlowError(
            f"the slice has over {_MOST_LABELS:,} labels; narrow its time range or filters"
        )

    @cache
    def counts_here(drawn_from: str | None) -> bool:
        draw = SessionFilter.model_validate(json.loads(drawn_from or "null") or {})
        return is_slice_within(slice.filter, draw)

    pairs = []
    for head, its_rows in groupby(rows, lambda row: tuple(row[:4])):
        labels = [
            LabelAnswer(number, source, drawn if drawn is not None and counts_here(drawn_from) else None)
            for *_, number, source, drawn, drawn_from in its_rows
        ]
        # End users do not outvote a reviewer.
        labels = [one for one in labels if one.source != LabelSource.USER] or labels
        if query.random:
            labels = [one._replace(number=one.drawn) for one in labels if one.drawn is not None]
        pairs += [ScoreLabelPair._make((*head, labels))] if labels else []
    slices = Counter(row[-1] for row in rows if row[-2] is not None and not counts_here(row[-1]))
    return pairs, [json.loads(one) for one, _ in slices.most_common(5)]


async def count_scored(session: AsyncSession, slice: Slice, paired: ScoreLabelPairs) -> ScoredSessionTotals:
    """Counts all the slice's sessions that have the score, labelled or not."""
    score = Measure.named(slice, paired.score)
    if slice.counts_only_the_latest and not slice.filter.evaluator and can_be_tallied(slice, "started_at"):
        tallied = await load_tallied_part(session, slice, "started_at", _WEEK)
        its_own = col(TallyRow.key) == score.name, col(TallyRow.evaluator) == score.evaluator
        tallied = tallied.narrowed(*its_own, col(TallyRow.low) >= -LARGEST, col(TallyRow.high) <= LARGEST)
        values = select_values(slice, score).where(col(ScoreRow.value).between(-LARGEST, LARGEST))
        for found in await load_distributions(session, values, tallied, "started_at", _WEEK, [score.name]):
            whole, passing = Cell.merged(found.cells), await found.count_at_least(session, paired.threshold)
            return ScoredSessionTotals(whole.size, passing, whole.mean)
    value = select_scored_sessions(slice, score)[0].subquery().c.value
    counts = func.count(value), func.count().filter(value >= paired.threshold)
    return ScoredSessionTotals(*await fetch_row(session, select(*counts, func.coalesce(func.avg(value), 0))))


async def load_reasoning_by_session(
    session: AsyncSession, scope: Scope, score: str, pairs: Sequence[ScoreLabelPair]
) -> dict[str, str | None]:
    """Returns what the evaluator said of each pair's score, by session."""
    positions = col(EvaluationRow.position).in_([one.evaluation for one in pairs])
    results = sqlmodel.select(EvaluationRow).where(col(EvaluationRow.org_id) == scope.org_id, positions)
    found = [Evaluation.model_validate(row, from_attributes=True) for row in await session.exec(results)]
    return {one.session_id: reasoning_for(one, score) for one in found}
