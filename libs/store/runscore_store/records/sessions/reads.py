"""Lists sessions, each with where its evaluation stands."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy
from sqlalchemy import and_, func, true
from sqlalchemy.dialects.postgresql import distinct_on
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import values_among
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.fields import split_commas
from runscore_contracts.limits import MAX_SCORE_COLUMNS
from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.lists import SessionQuery, SortedSessions
from runscore_contracts.queries.syntax import read_pair
from runscore_contracts.sessions import AgentCount, Session, SessionPage, Standing
from runscore_contracts.states import EvaluationState, Permission
from runscore_domain.errors import UnknownSessionError
from runscore_domain.session_facts import Agent
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.paging import Part
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import roster
from runscore_store.records.sessions.ordering import BY_START, Order
from runscore_store.slicing import Conditions, one_of, states
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow

Evaluators = Sequence[EvaluatorRow]


_BACKWARDS = "~"


def is_backwards(cursor: str | None) -> bool:
    return cursor is not None and cursor.startswith(_BACKWARDS)


async def page(database: Database, scope: Scope, query: SessionQuery, evaluators: Evaluators) -> SessionPage:
    backwards = is_backwards(query.cursor)
    async with database.snapshot(scope) as session:
        order = await Order.of(session, scope, query, evaluators)
        start = None if query.cursor is None else order.read(query.cursor.removeprefix(_BACKWARDS))
        found = await order.after(start, query.limit + 1, backwards=backwards)
        places, has_more = found[: query.limit][:: -1 if backwards else 1], len(found) > query.limit
        rows = await _fetch(
            session, scope, [place.session_id for place in places], evaluators, query.evaluator
        )
    has_previous, has_next = (has_more, True) if backwards else (start is not None, has_more)
    return SessionPage(
        sessions=rows,
        next_cursor=places[-1].as_cursor() if places and has_next else None,
        previous_cursor=_BACKWARDS + places[0].as_cursor() if places and has_previous else None,
    )


async def count(
    database: Database, scope: Scope, query: SessionFilter, most: int | None, evaluators: Evaluators
) -> int:
    async with database.snapshot(scope) as session:
        found = select(SessionRow.session_id).where(
            *await slicing.sessions(session, scope, query, evaluators, Part(most))
        )
        # The newest sessions' rows lie together, and the page has just read them. Failures have an index of their own.
        if most and not query.is_of_failures:
            found = found.order_by(*(key.desc() for key in BY_START))
        found = found.limit(most)
        return (await session.exec(select(func.count()).select_from(found.subquery()))).one()


async def neighbours(
    database: Database, scope: Scope, query: SortedSessions, of: Session, evaluators: Evaluators
) -> list[str | None]:
    """The sessions before and after one in the list of a slice, whether or not it is still in that."""
    async with database.snapshot(scope) as session:
        order = await Order.of(session, scope, query, evaluators)
        place = await order.place_of(of.started_at, of.session_id)
        found = [await order.after(place, 1, backwards=backwards) for backwards in (True, False)]
    return [nearest[0].session_id if nearest else None for nearest in found]


async def score_keys(
    database: Database, scope: Scope, query: SessionFilter, evaluators: Evaluators
) -> list[tuple[str, str]]:
    """The commonest evaluators and keys in the matching sessions' latest evaluations, numeric or not."""
    async with database.snapshot(scope) as session:
        found = select(SessionRow.session_id).where(
            *await slicing.sessions(session, scope, query, evaluators)
        )
        keys = select(EvaluationRow.evaluator, func.json_object_keys(EvaluationRow.scores).label("key"))
        latest = _latest(scope, query.evaluator)
        each = keys.where(*latest, col(EvaluationRow.session_id).in_(found)).subquery()
        commonest = (
            select(each.c.evaluator, each.c.key).group_by(*each.c).order_by(func.count().desc(), *each.c)
        )
        return [
            (evaluator, key) for evaluator, key in await session.exec(commonest.limit(MAX_SCORE_COLUMNS + 1))
        ]


async def get(database: Database, scope: Scope, session_id: str, evaluators: Evaluators) -> Session:
    async with database.snapshot(scope) as session:
        found = await _fetch(session, scope, [session_id], evaluators, [])
    if not found:
        raise UnknownSessionError
    return found[0]


async def covering(database: Database, scope: Scope, session_id: str, evaluators: Evaluators) -> list[str]:
    """Those whose filters and sample the session is within."""
    within = [and_(*slicing.within(one.filters, one.sample_rate)) for one in evaluators]
    its_row = col(SessionRow.org_id) == scope.org_id, col(SessionRow.session_id) == session_id
    async with database.snapshot(scope) as session:
        connection = await session.connection()
        row = (
            await connection.execute(sqlalchemy.select(col(SessionRow.session_id), *within).where(*its_row))
        ).first()
    if row is None:
        raise UnknownSessionError
    return [one.name for one, covers in zip(evaluators, row[1:], strict=True) if covers]


def _latest(scope: Scope, named: list[str]) -> Conditions:
    of_named = [one_of(EvaluationRow.evaluator, split_commas(named))] if named else []
    return [col(EvaluationRow.org_id) == scope.org_id, col(EvaluationRow.is_latest) == true(), *of_named]


async def _fetch(
    session: AsyncSession,
    scope: Scope,
    ids: list[str],
    evaluators: Evaluators,
    named: list[str],
) -> list[Session]:
    """Those that exist, in the order given."""
    in_view = slicing.in_view(evaluators, named)
    its_events = select(EventRow.id).where(
        EventRow.org_id == scope.org_id, EventRow.session_id == SessionRow.session_id
    )
    first = its_events.order_by(col(EventRow.ts), col(EventRow.id)).limit(1).scalar_subquery()
    last = its_events.order_by(col(EventRow.ts).desc(), col(EventRow.id).desc()).limit(1).scalar_subquery()
    each_state = (states.state_with(slicing.reach_of(evaluator)) for evaluator in in_view)
    wanted = sqlalchemy.select(SessionRow, first, last, *each_state).where(
        col(SessionRow.org_id) == scope.org_id, one_of(SessionRow.session_id, ids)
    )
    details = {found[0].session_id: found for found in await session.exec(wanted)}  # type: ignore[call-overload]
    rows = [details[name][0] for name in ids if name in details]
    results = await _results(session, scope, ids, named)
    agents = await roster.of_sessions(session, scope, rows)

    def whole(row: SessionRow) -> Session:
        _, first_id, last_id, *its_states = details[row.session_id]
        standings = results[row.session_id]
        for standing in standings.values():
            if standing.latest and standing.latest.event_count < row.event_count:
                standing.state = EvaluationState.STALE
        for evaluator, state in zip(in_view, its_states, strict=True):
            if evaluator.endpoint or evaluator.name in standings or state != EvaluationState.NO_EVALUATOR:
                standings.setdefault(
                    evaluator.name, Standing(state=state, latest=None)
                ).state = EvaluationState(state)
        latest = [standing.latest for standing in standings.values() if standing.latest]
        return Session(
            **row.model_dump(exclude={"agents"}) | _profile_of(row, scope),
            first_event_id=first_id,
            last_event_id=last_id,
            agents=_busiest_first(agents[row.session_id]),
            evaluation_state=states.overall(its_states, are_named=bool(named)),
            evaluators=dict(
                sorted(standings.items(), key=lambda pair: (pair[0] != DEFAULT_EVALUATOR, pair[0]))
            ),
            latest_evaluation=max(
                latest, key=lambda one: (one.evaluator == DEFAULT_EVALUATOR, one.completed_at), default=None
            ),
        )

    return list(map(whole, rows))


def _profile_of(row: SessionRow, scope: Scope) -> dict[str, Any]:
    return {
        "goal": row.goal if scope.allows(Permission.EVENTS_READ) else None,
        "tags": dict(map(read_pair, values_among(row.traits, "tag"))),
        "tags_left_out": row.openings.get(row.agent_id, {}).get("tags_left_out", 0),
        "duration_ms": round(
            ((row.ended_at or row.last_event_at) - row.started_at) / timedelta(milliseconds=1)
        ),
        "tool_calls": max(row.tool_uses, row.tool_results),
        **{f"{name}s": values_among(row.traits, name) for name in ("model", "tool", "failure")},
    }


async def _results(
    session: AsyncSession, scope: Scope, ids: list[str], named: list[str]
) -> defaultdict[str, dict[str, Standing]]:
    """By session and evaluator. The state is the one that stays if the evaluator has been deleted."""
    found: defaultdict[str, dict[str, Standing]] = defaultdict(dict)
    failed = []
    latest = select(EvaluationRow).where(*_latest(scope, named), one_of(EvaluationRow.session_id, ids))
    for row in await session.exec(latest):
        result = Evaluation.model_validate(row, from_attributes=True)
        found[row.session_id][row.evaluator] = Standing(state=EvaluationState.EVALUATED, latest=result)
        failed += [row.session_id] if row.error else []
    if failed:
        pair = col(EvaluationRow.session_id), col(EvaluationRow.evaluator)
        done = select(EvaluationRow).where(
            EvaluationRow.org_id == scope.org_id, one_of(pair[0], failed), EvaluationRow.status == "done"
        )
        for row in await session.exec(
            done.ext(distinct_on(*pair)).order_by(*pair, col(EvaluationRow.position).desc())
        ):
            if not row.is_latest and (standing := found[row.session_id].get(row.evaluator)):
                standing.last_done = Evaluation.model_validate(row, from_attributes=True)
    return found


def _busiest_first(agents: dict[str, Agent]) -> list[AgentCount]:
    counts = (AgentCount(agent_id=name, event_count=agent.event_count) for name, agent in agents.items())
    return sorted(counts, key=lambda agent: (-agent.event_count, agent.agent_id))


async def count_with_prefix(database: Database, scope: Scope, prefix: str) -> tuple[int, int]:
    """How many sessions there are, and how many of their ids start so."""
    matching = func.count().filter(col(SessionRow.session_id).startswith(prefix, autoescape=True))
    async with database.snapshot(scope) as session:
        return (
            await session.exec(select(func.count(), matching).where(SessionRow.org_id == scope.org_id))
        ).one()
