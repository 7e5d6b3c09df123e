"""Reads the sessions of a slice that have a score, and those of them that have labels too."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from itertools import groupby
from typing import Any

from sqlalchemy import Text, and_, cast, func, select, true
from sqlalchemy.dialects.postgresql import distinct_on, insert
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts import measures
from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.labels import Check, LabelSource
from runscore_contracts.queries.filters import EvaluationFilter, SessionFilter
from runscore_contracts.queries.labels import AgreementQuery
from runscore_domain.errors import BadQueryError, QueryTooSlowError
from runscore_domain.labels.pairs import Pair, Paired, Said, Scored, middle_of
from runscore_domain.labels.slices import is_within
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.labels import reads
from runscore_store.reports.sums import Cell, Sums
from runscore_store.slicing.measured import Runs
from runscore_store.slicing.values import check_measures
from runscore_store.tables.evaluations import EvaluationRow, ScoreRow
from runscore_store.tables.labels import CheckRow, LabelRow
from runscore_store.tables.sessions import SessionRow

_MOST_LABELS = 200_000
_LARGEST = 1e100
_TALLIED = {"environment", "ts_from", "ts_to"}


async def check_of(session: AsyncSession, scope: Scope, score: str) -> Check | None:
    """The one that was saved, or else labels that are named as the score is."""
    if row := await session.get(CheckRow, (scope.org_id, score)):
        return Check(**row.model_dump(exclude={"org_id"}))
    keys = await reads.keys(session, scope)
    return next(
        (Check(score=score, label=key) for key in (score, score.partition("/")[2]) if key in keys), None
    )


async def save_check(database: Database, scope: Scope, check: Check) -> None:
    new = insert(CheckRow).values(org_id=scope.org_id, **dict(check))
    async with database.session() as session:
        await check_measures(session, scope, [check.score], "score")
        await session.exec(new.on_conflict_do_update(index_elements=["org_id", "score"], set_=dict(check)))


async def scores_in(
    session: AsyncSession, scope: Scope, within: SessionFilter, score: str, *more: Any
) -> Any:
    """Each session's latest score; or with a version, its newest of that version, which may have been superseded."""
    runs = await Runs.of(session, scope, within.model_copy(update={"evaluator_version": []}))
    if await slicing.of_runs(session, scope, [score]):
        raise BadQueryError("score: it must be an evaluator's")
    if within.evaluator_version:
        versions = await slicing.resolve_names(
            session, scope, DIMENSIONS["evaluator_version"].facet, within.evaluator_version
        )
        is_wanted = slicing.one_of(EvaluationRow.evaluator_version, versions)
    else:
        is_wanted = col(EvaluationRow.is_latest) == true()
    session_id, position = col(SessionRow.session_id), col(EvaluationRow.position)
    found = runs.select(
        session_id, col(ScoreRow.value), position, col(EvaluationRow.evaluator_version)
    ).where(
        col(EvaluationRow.session_id) == session_id,
        col(EvaluationRow.org_id) == scope.org_id,
        col(EvaluationRow.evaluator) == await runs.evaluator_of(score),
        is_wanted,
        col(ScoreRow.evaluation) == position,
        col(ScoreRow.key) == score,
        col(ScoreRow.value).between(-_LARGEST, _LARGEST),
        *more,
    )
    if within.evaluator_version:
        found = found.ext(distinct_on(session_id)).order_by(session_id, position.desc())
    return found.subquery()


async def paired(
    session: AsyncSession, scope: Scope, query: AgreementQuery, scale: tuple[float, float] | None
) -> Paired:
    """`scale` is the score's, if it has been defined."""
    await check_measures(session, scope, [query.score], "score")
    check = await check_of(session, scope, query.score)
    key = query.label or (check.label if check else query.score.rpartition("/")[2])
    saved = check if check and check.label == key else Check.model_construct(score=query.score, label=key)
    pairs, other_draws = await _pairs(session, scope, query, key)
    # The random ones set the scales, or one stray label would move the corrected rate.
    drawn = [one for one in pairs if one.drawn]
    labels = [value for one in drawn for value in one.drawn] or [
        said.number for one in pairs for said in one.labels
    ]
    middle = sum(scale) / 2 if scale else middle_of(one.score for one in drawn or pairs)
    thresholds = (
        (query.threshold, saved.threshold, middle),
        (query.label_threshold, saved.label_threshold, middle_of(labels)),
    )
    first, second = (next(one for one in each if one is not None) for each in thresholds)
    return Paired(query.score, key, first, second, pairs, other_draws)


async def _pairs(
    session: AsyncSession, scope: Scope, query: AgreementQuery, key: str
) -> tuple[list[Pair], list[dict[str, Any]]]:
    within = query.sessions()
    its_labels = [col(LabelRow.org_id) == scope.org_id, col(LabelRow.key) == key]
    its_labels += [col(LabelRow.source).in_(query.source)] if query.source else []
    is_labelled = col(SessionRow.session_id).in_(select(col(LabelRow.session_id)).where(*its_labels))
    scores = await scores_in(session, scope, within, query.score, is_labelled)
    said = col(LabelRow.number), col(LabelRow.source), col(LabelRow.drawn), cast(LabelRow.slice, Text)
    listed = (
        select(scores, *said)
        .join_from(scores, LabelRow, and_(col(LabelRow.session_id) == scores.c.session_id, *its_labels))
        .where(col(LabelRow.number).is_not(None))
        .order_by(scores.c.session_id, col(LabelRow.id))
    )
    rows: Sequence[Any] = (await (await session.connection()).execute(listed.limit(_MOST_LABELS + 1))).all()
    if len(rows) > _MOST_LABELS:
        raise QueryTooSlowError(
            f"the slice has over {_MOST_LABELS:,} labels; narrow its time range or filters"
        )

    @cache
    def counts_here(drawn_from: str | None) -> bool:
        return is_within(within, SessionFilter.model_validate(json.loads(drawn_from or "null") or {}))

    pairs = []
    for head, its_rows in groupby(rows, lambda row: tuple(row[:4])):
        labels = [
            Said(number, source, drawn if drawn is not None and counts_here(drawn_from) else None)
            for *_, number, source, drawn, drawn_from in its_rows
        ]
        # End users do not outvote a reviewer.
        labels = [one for one in labels if one.source != LabelSource.USER] or labels
        if query.random:
            labels = [one._replace(number=one.drawn) for one in labels if one.drawn is not None]
        pairs += [Pair._make((*head, labels))] if labels else []
    slices = Counter(row[-1] for row in rows if row[-2] is not None and not counts_here(row[-1]))
    return pairs, [json.loads(one) for one, _ in slices.most_common(5)]


async def scored(session: AsyncSession, scope: Scope, within: SessionFilter, of: Paired) -> Scored:
    if (asked := within.in_use(SessionFilter)) <= _TALLIED:
        given = {name: getattr(within, name) for name in asked}
        return await _tallied(
            session, scope, EvaluationFilter(**given, time_field="started_at", latest_per_session=True), of
        )
    value = (await scores_in(session, scope, within, of.score)).c.value
    figures = select(
        func.count(value), func.count().filter(value >= of.threshold), func.coalesce(func.avg(value), 0)
    )
    return Scored(*(await (await session.connection()).execute(figures)).one())


async def _tallied(session: AsyncSession, scope: Scope, query: EvaluationFilter, of: Paired) -> Scored:
    sums = await Sums.of(session, scope, query, [of.score])
    by_bin, _ = await sums.scores(timedelta(weeks=1), [of.score])
    cells = [cell for cell in by_bin[of.score].values() if cell.low >= -_LARGEST and cell.high <= _LARGEST]
    if not cells:
        return Scored(0, 0, 0)
    whole = Cell.merged(cells)
    return Scored(whole.size, await sums.count_from(of.score, cells, of.threshold), whole.mean)


async def reasons(
    session: AsyncSession, scope: Scope, score: str, pairs: Sequence[Pair]
) -> dict[str, str | None]:
    """What the evaluator said of each, by session."""
    results = select(
        col(EvaluationRow.session_id),
        col(EvaluationRow.evaluator),
        col(EvaluationRow.reasoning),
        col(EvaluationRow.summary),
    ).where(
        col(EvaluationRow.org_id) == scope.org_id,
        col(EvaluationRow.position).in_([one.evaluation for one in pairs]),
    )
    return {
        session_id: next(
            (str(why) for key, why in (said or {}).items() if measures.name_of(by, key) == score), summary
        )
        for session_id, by, said, summary in await (await session.connection()).execute(results)
    }
