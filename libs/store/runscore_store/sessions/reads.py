"""Lists sessions, each with where its evaluation stands."""

import base64
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import case, func
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.evaluations import Evaluation
from runscore_contracts.fields import refuse_nul
from runscore_contracts.sessions import AgentCount, Session, SessionPage
from runscore_contracts.times import format_time, parse_time
from runscore_domain.errors import BadQueryError, UnknownSessionError
from runscore_domain.filters import SessionFilter, SessionQuery
from runscore_domain.session_facts import Agent
from runscore_store import slicing
from runscore_store.database import Database
from runscore_store.evaluations.tables import EvaluationRow
from runscore_store.events.tables import EventRow
from runscore_store.paging import page_of
from runscore_store.scope import Scope
from runscore_store.sessions import roster, states
from runscore_store.sessions.tables import SessionRow
from runscore_store.slicing import Conditions, one_of

_ORDER = col(SessionRow.started_at), col(SessionRow.session_id)


async def page(database: Database, scope: Scope, query: SessionQuery, *, evaluator_set: bool) -> SessionPage:
    async with database.snapshot() as session:
        part = states.Part(query.limit + 1, None if query.cursor is None else _read_cursor(query.cursor))
        where = await slicing.sessions(session, scope, query, part, evaluator_set=evaluator_set)
        found = await _fetch(session, scope, where, query.limit + 1, evaluator_set)
    rows, cursor = page_of(found, query.limit, _write_cursor)
    return SessionPage(sessions=list(rows), next_cursor=cursor)


async def count(
    database: Database, scope: Scope, query: SessionFilter, most: int | None, *, evaluator_set: bool
) -> int:
    async with database.snapshot() as session:
        found = select(SessionRow.session_id).where(
            *await slicing.sessions(session, scope, query, states.Part(most), evaluator_set=evaluator_set)
        )
        if most:
            # The newest sessions' rows lie together, and the page has just read them.
            found = found.order_by(*(key.desc() for key in _ORDER)).limit(most)
        return (await session.exec(select(func.count()).select_from(found.subquery()))).one()


async def neighbours(
    database: Database, scope: Scope, query: SessionFilter, of: Session, *, evaluator_set: bool
) -> list[str | None]:
    """The sessions before and after one in the list of a slice, whether or not it is still in that."""
    found = []
    async with database.snapshot() as session:
        for is_backwards in (True, False):
            part = states.Part(1, (of.started_at, of.session_id), is_backwards)
            where = await slicing.sessions(session, scope, query, part, evaluator_set=evaluator_set)
            nearest = select(SessionRow.session_id).where(*where).order_by(*part.order(*_ORDER)).limit(1)
            found.append((await session.exec(nearest)).first())
    return found


async def score_keys(
    database: Database, scope: Scope, query: SessionFilter, *, evaluator_set: bool
) -> list[str]:
    """Every key in the latest evaluations of the matching sessions, numeric or not."""
    async with database.snapshot() as session:
        found = select(SessionRow.session_id).where(
            *await slicing.sessions(session, scope, query, evaluator_set=evaluator_set)
        )
        keys = select(func.json_object_keys(EvaluationRow.scores)).distinct()
        return sorted(
            await session.exec(
                keys.where(
                    *slicing.of_lane(EvaluationRow, scope),
                    col(EvaluationRow.is_latest),
                    col(EvaluationRow.session_id).in_(found),
                )
            )
        )


async def get(database: Database, scope: Scope, session_id: str, *, evaluator_set: bool) -> Session:
    async with database.snapshot() as session:
        where = [col(SessionRow.org_id) == scope.org_id, col(SessionRow.session_id) == session_id]
        found = await _fetch(session, scope, where, 1, evaluator_set)
    if not found:
        raise UnknownSessionError
    return found[0]


async def _fetch(
    session: AsyncSession, scope: Scope, where: Conditions, limit: int, evaluator_set: bool
) -> Sequence[Session]:
    listed = select(SessionRow).where(*where).order_by(*(key.desc() for key in _ORDER)).limit(limit)
    rows = (await session.exec(listed)).all()
    ids = [row.session_id for row in rows]

    # Apart from the list, so that Postgres plans it for these few sessions and not for all that match.
    each_state = states.each_state(scope.lane, evaluator_set=evaluator_set)
    state = case(*((holds, name.value) for name, holds in each_state.items()))
    its_events = select(EventRow.id).where(
        EventRow.org_id == scope.org_id, EventRow.session_id == SessionRow.session_id
    )
    first = its_events.order_by(col(EventRow.ts), col(EventRow.id)).limit(1).scalar_subquery()
    last = its_events.order_by(col(EventRow.ts).desc(), col(EventRow.id).desc()).limit(1).scalar_subquery()
    found = await session.exec(
        select(SessionRow.session_id, state, first, last).where(
            SessionRow.org_id == scope.org_id, one_of(SessionRow.session_id, ids)
        )
    )
    details = {
        session_id: {"evaluation_state": its_state, "first_event_id": first_id, "last_event_id": last_id}
        for session_id, its_state, first_id, last_id in found
    }

    latest = await session.exec(
        select(EvaluationRow).where(
            *slicing.of_lane(EvaluationRow, scope),
            one_of(EvaluationRow.session_id, ids),
            col(EvaluationRow.is_latest),
        )
    )
    results = {row.session_id: Evaluation.model_validate(row, from_attributes=True) for row in latest}
    agents = await roster.of_sessions(session, scope, rows)
    return [
        Session(
            **row.model_dump(exclude={"agents"}),
            **details[row.session_id],
            agents=_busiest_first(agents[row.session_id]),
            latest_evaluation=results.get(row.session_id),
        )
        for row in rows
    ]


def _busiest_first(agents: dict[str, Agent]) -> list[AgentCount]:
    counts = (AgentCount(agent_id=name, event_count=agent.event_count) for name, agent in agents.items())
    return sorted(counts, key=lambda agent: (-agent.event_count, agent.agent_id))


def _write_cursor(last: Session) -> str:
    return base64.urlsafe_b64encode(f"{format_time(last.started_at)} {last.session_id}".encode()).decode()


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        started_at, session_id = base64.urlsafe_b64decode(cursor).decode().split(" ", 1)
        return parse_time(started_at), refuse_nul(session_id)
    except ValueError:
        raise BadQueryError("cursor: pass the `next_cursor` of a page") from None


async def count_with_prefix(database: Database, scope: Scope, prefix: str) -> tuple[int, int]:
    """How many sessions there are, and how many of their ids start so."""
    matching = func.count().filter(col(SessionRow.session_id).startswith(prefix, autoescape=True))
    async with database.snapshot() as session:
        return (
            await session.exec(select(func.count(), matching).where(SessionRow.org_id == scope.org_id))
        ).one()
