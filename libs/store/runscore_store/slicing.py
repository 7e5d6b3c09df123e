"""The only place where a filter becomes SQL. Every list of conditions starts with the scope's organisation."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Text,
    and_,
    any_,
    bindparam,
    exists,
    func,
    literal_column,
    true,
)
from sqlalchemy.orm import Mapped, aliased
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.fields import split_commas
from runscore_domain.dimensions import DIMENSIONS, Dimension, Source, columns_of
from runscore_domain.filters import (
    EvaluationFilter,
    EventFilter,
    JobQuery,
    ScoreRange,
    SessionFilter,
    Slice,
    parse_score_ranges,
)
from runscore_store.analysis.tables import TallyRow
from runscore_store.columns import INDEXED_CHARACTERS, listed
from runscore_store.evaluations.tables import EvaluationRow, ScoreRow
from runscore_store.events import search
from runscore_store.events.tables import EventRow
from runscore_store.facets.tables import FacetRow
from runscore_store.jobs.tables import JobRow
from runscore_store.scope import Scope
from runscore_store.sessions import states
from runscore_store.sessions.tables import SessionRow

Conditions = list[ColumnElement[bool]]

# An allow-list, so that a filter which the tallies have never heard of is answered from the rows.
_TALLIED = {"ts_from", "ts_to", "time_field", "latest_per_session"} | {
    dimension.name for dimension in DIMENSIONS.values() if dimension.is_tallied
}
_OF_AN_EVALUATION = {"status", "score_filters", *columns_of(Source.EVALUATION)}


async def sessions(
    session: AsyncSession,
    scope: Scope,
    query: SessionFilter,
    part: states.Part = states.WHOLE,
    *,
    evaluator_set: bool,
) -> Conditions:
    """The caller applies the order and `part.most`."""
    found = [
        col(SessionRow.org_id) == scope.org_id,
        *_as_a_list("sessions.started_at", query),
        *await _by_name(session, scope, SessionRow, query, "session_id"),
        *await _by_dimension(session, scope, SessionRow, query, Source.SESSION, Source.EVENT),
        *_within(col(SessionRow.started_at), query.ts_from, query.ts_to),
        *part.conditions(col(SessionRow.started_at), col(SessionRow.session_id)),
    ]
    asked = query.in_use(SessionFilter) & _OF_AN_EVALUATION
    if asked or query.evaluated or query.evaluated_from or query.evaluated_to:
        wanted = EvaluationFilter(
            **{name: getattr(query, name) for name in asked},
            ts_from=query.evaluated_from,
            ts_to=query.evaluated_to,
            latest_per_session=query.evaluated != "any",
        )
        its_own = col(EvaluationRow.session_id) == SessionRow.session_id
        found.append(
            exists().where(its_own, *await evaluations(session, scope, wanted)).correlate(SessionRow)
        )
    if query.evaluation_state:
        return states.narrowed(found, scope.lane, query.evaluation_state, part, evaluator_set=evaluator_set)
    return found


async def evaluations(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions:
    found = [
        *of_lane(EvaluationRow, scope),
        *_as_a_list("evaluations.started_at", query),
        *await _by_name(session, scope, EvaluationRow, query, "session_id"),
        *await _by_dimension(session, scope, EvaluationRow, query, *Source),
        *_within(time_column(query), query.ts_from, query.ts_to),
        *map(_has_score, parse_score_ranges(query.score_filters)),
    ]
    if query.status:
        found.append(col(EvaluationRow.status).in_(query.status))
    if query.latest_per_session:
        found.append(col(EvaluationRow.is_latest) == true())
    return found


async def tallies(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions | None:
    """Leaves the times to the caller. None if the filter asks for more than the tallies know."""
    if not query.in_use(EvaluationFilter) <= _TALLIED:
        return None
    found = [
        *of_lane(TallyRow, scope),
        col(TallyRow.time_field) == query.time_field,
        *await _by_dimension(session, scope, TallyRow, query, *Source),
    ]
    if query.latest_per_session:
        found.append(col(TallyRow.is_latest) == true())
    return found


async def events(session: AsyncSession, scope: Scope, query: EventFilter) -> Conditions:
    fields = "session_id", "agent_id", "event_type", "environment", "error_type"
    found = [
        col(EventRow.org_id) == scope.org_id,
        *_as_a_list("events.ts", query),
        *await _by_name(session, scope, EventRow, query, *fields),
        *_within(col(EventRow.ts), query.ts_from, None),
    ]
    if query.ts_to:
        found.append(col(EventRow.ts) < query.ts_to)
    if query.errored:
        found.append(col(EventRow.is_error) == true())
    if query.search:
        found.append(search.holds_any(query.search))
    if query.search_exclude:
        found.append(~search.holds_any(query.search_exclude))
    return found


async def jobs(session: AsyncSession, scope: Scope, query: JobQuery) -> Conditions:
    found = [*of_lane(JobRow, scope), *await _by_name(session, scope, JobRow, query, "session_id")]
    if query.status:
        found.append(col(JobRow.status).in_(query.status))
    return found


def of_lane(table: Any, scope: Scope) -> Conditions:
    return [table.org_id == scope.org_id, table.evaluator == scope.lane.evaluator]


def time_column(query: EvaluationFilter) -> Mapped[datetime]:
    return col(EvaluationRow.started_at if query.time_field == "started_at" else EvaluationRow.completed_at)


def one_of(column: Any, names: list[str]) -> ColumnElement[bool]:
    # Only plain equality lets Postgres take the order of a page from an index.
    wanted = names[0] if len(names) == 1 else any_(bindparam(None, names, ARRAY(Text)))
    condition: ColumnElement[bool] = column == wanted
    return condition


async def resolve_names(session: AsyncSession, scope: Scope, kind: str, given: list[str]) -> list[str]:
    """Splits comma-separated values, except those that are the name of something as they stand."""
    doubtful = [value for value in given if split_commas([value]) != [value]]
    if not doubtful:
        return given
    if kind == "session_id":
        known = select(SessionRow.session_id).where(
            SessionRow.org_id == scope.org_id, col(SessionRow.session_id).in_(doubtful)
        )
    else:
        known = select(FacetRow.value).where(
            FacetRow.org_id == scope.org_id, FacetRow.kind == kind, col(FacetRow.value).in_(doubtful)
        )
    whole = set(await session.exec(known))
    return [*whole, *split_commas([value for value in given if value not in whole])]


def is_listed(time: str) -> ColumnElement[bool]:
    return literal_column(f"({listed(time)})")


def _as_a_list(time: str, query: Slice | EventFilter) -> Conditions:
    """Sessions that are named are best found by their ids."""
    return [] if query.session_id else [is_listed(time)]


def _within(time: Mapped[datetime], start: datetime | None, end: datetime | None) -> Conditions:
    found = []
    if start:
        found.append(time >= start)
    if end:
        found.append(time <= end)
    return found


async def _by_name(
    session: AsyncSession, scope: Scope, table: Any, query: object, *fields: str
) -> Conditions:
    """One condition for each of `fields` that `query` sets; `table` has columns of the same names."""
    return [
        one_of(getattr(table, field), await resolve_names(session, scope, field, given))
        for field in fields
        if (given := getattr(query, field))
    ]


async def _by_dimension(
    session: AsyncSession, scope: Scope, table: Any, query: Slice, *sources: Source
) -> Conditions:
    return [
        _has_value(table, dimension, await resolve_names(session, scope, dimension.facet, given))
        for dimension in DIMENSIONS.values()
        if dimension.source in sources and (given := getattr(query, dimension.name))
    ]


def _has_value(table: Any, dimension: Dimension, names: list[str]) -> ColumnElement[bool]:
    if dimension.source is Source.EVENT:
        event = aliased(EventRow)
        its_own = event.org_id == table.org_id, event.session_id == table.session_id
        return exists().where(*its_own, one_of(getattr(event, dimension.name), names))
    column = getattr(table, dimension.name)
    if not dimension.is_unbounded:
        return one_of(column, names)
    start = func.left(column, literal_column(str(INDEXED_CHARACTERS)))
    by_index = one_of(start, [name[:INDEXED_CHARACTERS] for name in names])
    is_exact = all(len(name) < INDEXED_CHARACTERS for name in names)
    return by_index if is_exact else and_(by_index, one_of(column, names))


def _has_score(wanted: ScoreRange) -> ColumnElement[bool]:
    score = aliased(ScoreRow)
    return exists().where(
        col(score.evaluation) == EvaluationRow.position,
        col(score.key) == wanted.key,
        col(score.value).between(wanted.low, wanted.high),
    )
