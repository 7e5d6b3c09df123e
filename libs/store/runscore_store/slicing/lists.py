"""The conditions for each list, from its filter. They start with the scope's organisation."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import (
    exists,
    false,
    or_,
    true,
)
from sqlalchemy.orm import Mapped
from sqlmodel import col
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import DIMENSIONS, Source, columns_of
from runscore_contracts.queries.events import EventFilter
from runscore_contracts.queries.filters import CommonFilter, EvaluationFilter, SessionFilter
from runscore_contracts.queries.lists import JobQuery
from runscore_contracts.states import Permission
from runscore_store.database.paging import WHOLE, Part
from runscore_store.database.scope import Scope
from runscore_store.slicing import event_search, states
from runscore_store.slicing.basics import Conditions, between, by_name, is_listed, resolve_names
from runscore_store.slicing.dimensions import by_dimension, has_value
from runscore_store.slicing.reach import awaits, check_evaluators, in_view, reach_of
from runscore_store.slicing.runs import has_an_error_in, is_found_by, of_the_run
from runscore_store.slicing.scores import (
    by_scores,
    split_ranges,
)
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.jobs import JobRow
from runscore_store.tables.sessions import SessionRow
from runscore_store.tables.tallies import TallyRow

# An allow-list, so that a filter which the tallies have never heard of is answered from the rows.
_TALLIED = {"ts_from", "ts_to", "time_field", "latest_per_session"} | {
    dimension.name for dimension in DIMENSIONS.values() if dimension.is_tallied
}
# A list of sessions is narrowed by an evaluator only together with one of these.
_OF_AN_EVALUATION = {"status", "score_filters", "category", *columns_of(Source.EVALUATION)} - {"evaluator"}

_OF_ITS_OWN = {"status", "evaluation_state", "evaluated_from", "evaluated_to"}


async def sessions(
    session: AsyncSession,
    scope: Scope,
    query: SessionFilter,
    evaluators: Sequence[EvaluatorRow],
    part: Part = WHOLE,
) -> Conditions:
    """The caller applies the order and `part.most`."""
    found = [
        col(SessionRow.org_id) == scope.org_id,
        *_as_a_list("sessions.started_at", query),
        *await by_name(session, scope, SessionRow, query, "session_id"),
        *await by_dimension(session, scope, SessionRow, query, Source.SESSION),
        *await of_the_run(session, scope, query),
        *between(col(SessionRow.started_at), query.ts_from, query.ts_to),
        *part.conditions(col(SessionRow.started_at), col(SessionRow.session_id)),
    ]
    await check_evaluators(session, scope, query.evaluator, evaluators)
    if query.search:
        scope.require(Permission.EVENTS_READ)
        found.append(await is_found_by(session, scope, query.search))
    if query.failed_tool:
        found += has_an_error_in(query.failed_tool)
    if query.unpriced:
        found.append(col(SessionRow.unpriced_calls) > 0)
    _, of_scores = await split_ranges(session, scope, query)
    query = query.model_copy(update={"score_filters": of_scores})
    asked = query.in_use(SessionFilter) & _OF_AN_EVALUATION
    if query.evaluated == "not_yet":
        found.append(
            or_(false(), *(awaits(one) for one in in_view(evaluators, query.evaluator) if one.endpoint))
        )
    if asked or query.evaluated in ("latest", "any") or query.evaluated_from or query.evaluated_to:
        wanted = EvaluationFilter(
            **{name: getattr(query, name) for name in (*asked, "evaluator")},
            ts_from=query.evaluated_from,
            ts_to=query.evaluated_to,
            latest_per_session=query.evaluated != "any",
        )
        its_own = col(EvaluationRow.session_id) == SessionRow.session_id
        found.append(
            exists().where(its_own, *await evaluations(session, scope, wanted)).correlate(SessionRow)
        )
    if query.evaluation_state:
        reaches = list(map(reach_of, in_view(evaluators, query.evaluator)))
        return states.narrowed(
            found, scope.org_id, reaches, query.evaluation_state, part, are_named=bool(query.evaluator)
        )
    return found


def time_of_run(query: EvaluationFilter) -> Mapped[datetime]:
    """In place of a completion, a run has its last event."""
    return col(SessionRow.started_at if query.time_field == "started_at" else SessionRow.last_event_at)


async def behind(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions:
    """The sessions that a filter of evaluations is about."""
    found = await sessions(session, scope, query.of_sessions().model_copy(update={"evaluator": []}), [])
    return [*found, *between(time_of_run(query), query.ts_from, query.ts_to)]


async def to_backfill(
    session: AsyncSession, scope: Scope, query: SessionFilter, evaluator: EvaluatorRow
) -> Conditions:
    """A status or a state is this evaluator's own. Only naming it takes in what its sample leaves out."""
    _, in_filters, in_sample = reach_of(evaluator)
    # A score picks the sessions, also for an evaluator that has not seen them.
    asked = query.in_use(SessionFilter)
    of_any = asked & {"score_filters", "category"} and not asked & _OF_ITS_OWN
    its_own = query.model_copy(update={"evaluator": [] if of_any else [evaluator.name]})
    found = await sessions(session, scope, its_own, [evaluator])
    return [*found, in_filters, true() if query.evaluator else in_sample]


async def evaluations(session: AsyncSession, scope: Scope, query: EvaluationFilter) -> Conditions:
    found = [
        col(EvaluationRow.org_id) == scope.org_id,
        *_as_a_list("evaluations.started_at", query),
        *await by_name(session, scope, EvaluationRow, query, "session_id"),
        *await by_dimension(session, scope, EvaluationRow, query, Source.SESSION, Source.EVALUATION),
        *between(time_column(query), query.ts_from, query.ts_to),
        *await by_scores(session, scope, query),
    ]
    if query.tag:
        found.append(has_value(EvaluationRow, "tag", await resolve_names(session, scope, "tag", query.tag)))
    if of_its_run := await of_the_run(session, scope, query.model_copy(update={"tag": []})):
        its_own = (
            col(SessionRow.session_id) == EvaluationRow.session_id,
            col(SessionRow.org_id) == scope.org_id,
        )
        if query.time_field == "started_at" and (query.ts_from or query.ts_to):
            of_its_run += (
                is_listed("sessions.started_at"),
                *between(col(SessionRow.started_at), query.ts_from, query.ts_to),
            )
        found.append(exists().where(*its_own, *of_its_run).correlate(EvaluationRow))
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
        col(TallyRow.org_id) == scope.org_id,
        col(TallyRow.time_field) == query.time_field,
        *await by_dimension(session, scope, TallyRow, query, *Source),
    ]
    if query.latest_per_session:
        found.append(col(TallyRow.is_latest) == true())
    return found


async def events(session: AsyncSession, scope: Scope, query: EventFilter) -> Conditions:
    fields = "session_id", "agent_id", "event_type", "environment", "error_type"
    found = [
        col(EventRow.org_id) == scope.org_id,
        *_as_a_list("events.ts", query),
        *await by_name(session, scope, EventRow, query, *fields),
        *between(col(EventRow.ts), query.ts_from, None),
    ]
    if query.ts_to:
        found.append(col(EventRow.ts) < query.ts_to)
    if query.errored:
        found.append(col(EventRow.is_error) == true())
    if query.search:
        found.append(event_search.holds_any(query.search))
    if query.search_exclude:
        found.append(~event_search.holds_any(query.search_exclude))
    return found


async def jobs(session: AsyncSession, scope: Scope, query: JobQuery) -> Conditions:
    found = [
        col(JobRow.org_id) == scope.org_id,
        *await by_name(session, scope, JobRow, query, "session_id", "evaluator"),
    ]
    if query.status:
        found.append(col(JobRow.status).in_(query.status))
    return found


def time_column(query: EvaluationFilter) -> Mapped[datetime]:
    return col(EvaluationRow.started_at if query.time_field == "started_at" else EvaluationRow.completed_at)


def _as_a_list(time: str, query: CommonFilter | EventFilter) -> Conditions:
    """Sessions that are named are best found by their ids."""
    return [] if query.session_id else [is_listed(time)]
