"""Lists sessions, each with where its evaluation stands."""

import base64
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, and_, case, exists, func, or_, true, tuple_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.api import AgentCount, Evaluation, Session, SessionPage
from runscore_contracts.states import EvaluationState, JobStatus
from runscore_contracts.times import format_time, parse_time
from runscore_domain.filters import EvaluationFilter, SessionFilter, SessionQuery, refuse_nul
from runscore_store.database import Database
from runscore_store.evaluations import reads as evaluations
from runscore_store.jobs.queueing import UnknownSessionError
from runscore_store.slicing import BadQueryError, Conditions, name_conditions, page_of
from runscore_store.tables import EvaluationRow, EventRow, JobRow, SessionRow

_ORDER = col(SessionRow.started_at), col(SessionRow.session_id)


def _states(evaluator_set: bool) -> dict[EvaluationState, ColumnElement[bool]]:
    """Exactly one of these holds for a session."""
    its_job = exists().where(col(JobRow.session_id) == SessionRow.session_id)
    at_evaluator = or_(col(JobRow.lease_until).is_not(None), col(JobRow.status) == JobStatus.POLLING)
    seen, waiting = col(SessionRow.seen_count), col(SessionRow.end_waiting)
    at_rest = and_(~its_job, ~waiting)
    return {
        EvaluationState.EVALUATING: its_job.where(at_evaluator),
        EvaluationState.QUEUED: or_(its_job.where(~at_evaluator), waiting),
        EvaluationState.EVALUATED: and_(at_rest, seen == SessionRow.event_count),
        EvaluationState.STALE: and_(at_rest, seen > 0, seen < SessionRow.event_count),
        EvaluationState.OPEN if evaluator_set else EvaluationState.NO_EVALUATOR: and_(at_rest, seen == 0),
    }


async def conditions(session: AsyncSession, query: SessionFilter, *, evaluator_set: bool) -> Conditions:
    found = await name_conditions(
        session, SessionRow, query, "session_id", "agent_id", "environment", "release"
    )
    if query.ts_from:
        found.append(col(SessionRow.started_at) >= query.ts_from)
    if query.ts_to:
        found.append(col(SessionRow.started_at) <= query.ts_to)
    if query.evaluation_state:
        states = _states(evaluator_set)
        found.append(or_(*(states.get(state, ~true()) for state in query.evaluation_state)))
        if set(query.evaluation_state) <= {EvaluationState.QUEUED, EvaluationState.EVALUATING}:
            # This follows from the above, but lets Postgres start from the few sessions in flight.
            waiting = select(SessionRow.session_id).where(col(SessionRow.end_waiting)).correlate(None)
            found.append(col(SessionRow.session_id).in_(select(JobRow.session_id).union_all(waiting)))
    of_evaluation = (
        query.status,
        query.score_filters,
        query.evaluator_version,
        query.evaluated_from,
        query.evaluated_to,
    )
    if query.evaluated or any(of_evaluation):
        wanted = EvaluationFilter(
            status=query.status,
            score_filters=query.score_filters,
            evaluator_version=query.evaluator_version,
            ts_from=query.evaluated_from,
            ts_to=query.evaluated_to,
            latest_per_session=query.evaluated != "any",
        )
        its_own = col(EvaluationRow.session_id) == SessionRow.session_id
        matching = exists().where(its_own, *await evaluations.conditions(session, wanted))
        found.append(matching.correlate(SessionRow))
    return found


async def page(database: Database, query: SessionQuery, *, evaluator_set: bool) -> SessionPage:
    async with database.snapshot() as session:
        where = await conditions(session, query, evaluator_set=evaluator_set)
        if query.cursor is not None:
            where.append(tuple_(*_ORDER) < _read_cursor(query.cursor))
        found = await _fetch(session, where, query.limit + 1, evaluator_set)
    rows, cursor = page_of(found, query.limit, _write_cursor)
    return SessionPage(sessions=list(rows), next_cursor=cursor)


async def count(database: Database, query: SessionFilter, most: int | None, *, evaluator_set: bool) -> int:
    async with database.snapshot() as session:
        found = select(SessionRow.session_id).where(
            *await conditions(session, query, evaluator_set=evaluator_set)
        )
        if most:
            # The newest sessions' rows lie together, and the page has just read them.
            found = found.order_by(*(key.desc() for key in _ORDER)).limit(most)
        return (await session.exec(select(func.count()).select_from(found.subquery()))).one()


async def score_keys(database: Database, query: SessionFilter, *, evaluator_set: bool) -> list[str]:
    """Every key in the latest evaluations of the matching sessions, numeric or not."""
    async with database.snapshot() as session:
        found = select(SessionRow.session_id).where(
            *await conditions(session, query, evaluator_set=evaluator_set)
        )
        keys = select(func.json_object_keys(EvaluationRow.scores)).distinct()
        return sorted(
            await session.exec(
                keys.where(col(EvaluationRow.is_latest), col(EvaluationRow.session_id).in_(found))
            )
        )


async def get(database: Database, session_id: str, *, evaluator_set: bool) -> Session:
    async with database.snapshot() as session:
        found = await _fetch(session, [col(SessionRow.session_id) == session_id], 1, evaluator_set)
    if not found:
        raise UnknownSessionError
    return found[0]


async def _fetch(
    session: AsyncSession, where: Conditions, limit: int, evaluator_set: bool
) -> Sequence[Session]:
    state = case(*((holds, name.value) for name, holds in _states(evaluator_set).items()))
    its_events = select(EventRow.id).where(EventRow.session_id == SessionRow.session_id).limit(1)
    first = its_events.order_by(col(EventRow.ts), col(EventRow.id)).scalar_subquery()
    last = its_events.order_by(col(EventRow.ts).desc(), col(EventRow.id).desc()).scalar_subquery()
    listed = select(SessionRow, state, first, last).where(*where).order_by(*(key.desc() for key in _ORDER))
    rows = (await session.exec(listed.limit(limit))).all()
    latest = await session.exec(
        select(EvaluationRow).where(
            col(EvaluationRow.session_id).in_([row.session_id for row, *_ in rows]),
            col(EvaluationRow.is_latest),
        )
    )
    results = {row.session_id: Evaluation.model_validate(row, from_attributes=True) for row in latest}
    return [
        Session(
            **row.model_dump(exclude={"agents"}),
            agents=_busiest_first(row.agents),
            evaluation_state=its_state,
            first_event_id=first_id,
            last_event_id=last_id,
            latest_evaluation=results.get(row.session_id),
        )
        for row, its_state, first_id, last_id in rows
    ]


def _busiest_first(agents: dict[str, Any]) -> list[AgentCount]:
    counts = (AgentCount(agent_id=name, event_count=agent["event_count"]) for name, agent in agents.items())
    return sorted(counts, key=lambda agent: (-agent.event_count, agent.agent_id))


def _write_cursor(last: Session) -> str:
    return base64.urlsafe_b64encode(f"{format_time(last.started_at)} {last.session_id}".encode()).decode()


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        started_at, session_id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
        return parse_time(started_at), refuse_nul(session_id)
    except ValueError:
        raise BadQueryError("cursor: pass the `next_cursor` of a page") from None


async def count_with_prefix(database: Database, prefix: str) -> tuple[int, int]:
    """How many sessions there are, and how many of their ids start so."""
    matching = func.count().filter(col(SessionRow.session_id).startswith(prefix, autoescape=True))
    async with database.snapshot() as session:
        return (await session.exec(select(func.count(), matching))).one()
