"""Lists sessions, each with where its evaluation stands."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy
from sqlalchemy import and_, func
from sqlalchemy.dialects.postgresql import distinct_on
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.dimensions import trait_values
from runscore_contracts.evaluations import Evaluation
from runscore_contracts.evaluators import DEFAULT_EVALUATOR
from runscore_contracts.limits import MAX_SCORE_COLUMNS
from runscore_contracts.queries.lists import SessionQuery
from runscore_contracts.queries.syntax import read_pair
from runscore_contracts.sessions import AgentCount, Session, SessionPage, Standing
from runscore_contracts.states import EvaluationState, EvaluationStatus, Permission
from runscore_domain.errors import UnknownSessionError
from runscore_domain.session_facts import AgentFacts
from runscore_store.database.connections import Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import roster
from runscore_store.records.sessions.ordering import resolve_order
from runscore_store.slicing import states
from runscore_store.slicing.counting import counted_result_conditions
from runscore_store.slicing.operators import Conditions, dimension_conditions, one_of
from runscore_store.slicing.selecting import count_sessions, select_sessions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.evaluations import EvaluationRow
from runscore_store.tables.evaluators import EvaluatorRow
from runscore_store.tables.events import EventRow
from runscore_store.tables.sessions import SessionRow

_BACKWARDS = "~"


def is_backwards_cursor(cursor: str | None) -> bool:
    return cursor is not None and cursor.startswith(_BACKWARDS)


async def list_sessions(database: Database, slice: Slice, query: SessionQuery) -> SessionPage:
    backwards = is_backwards_cursor(query.cursor)
    async with database.snapshot(slice.scope) as session:
        order = await resolve_order(session, slice, query.sort)
        start = None if query.cursor is None else order.read_cursor(query.cursor.removeprefix(_BACKWARDS))
        found = await order.positions_after(start, query.limit + 1, backwards=backwards)
        places, has_more = found[: query.limit][:: -1 if backwards else 1], len(found) > query.limit
        rows = await _load_sessions(session, slice, [place.session_id for place in places])
    has_previous, has_next = (has_more, True) if backwards else (start is not None, has_more)
    return SessionPage(
        sessions=rows,
        next_cursor=places[-1].as_cursor() if places and has_next else None,
        previous_cursor=_BACKWARDS + places[0].as_cursor() if places and has_previous else None,
    )


async def count_sessions_up_to(database: Database, slice: Slice, most: int) -> int:
    async with database.snapshot(slice.scope) as session:
        return await count_sessions(session, slice, most)


async def load_neighbour_ids(
    database: Database, slice: Slice, sort: str | None, current: Session
) -> list[str | None]:
    """Returns the ids before and after a session in the slice's list, whether or not it is still in that."""
    async with database.snapshot(slice.scope) as session:
        order = await resolve_order(session, slice, sort)
        place = await order.position_of(current)
        found = [await order.positions_after(place, 1, backwards=backwards) for backwards in (True, False)]
    return [nearest[0].session_id if nearest else None for nearest in found]


async def list_commonest_score_keys(database: Database, slice: Slice) -> list[tuple[str, str]]:
    """Returns the commonest evaluators and keys in the sessions' latest results, numeric or not."""
    keys = select(EvaluationRow.evaluator, func.json_object_keys(EvaluationRow.scores).label("key"))
    in_slice = col(EvaluationRow.session_id).in_(select_sessions(slice, SessionRow.session_id))
    each = keys.where(*_named_evaluator_conditions(slice), col(EvaluationRow.is_latest), in_slice).subquery()
    commonest = select(each.c.evaluator, each.c.key).group_by(*each.c).order_by(func.count().desc(), *each.c)
    return await database.read_tuples(slice.scope, commonest.limit(MAX_SCORE_COLUMNS + 1))


async def get_session(database: Database, slice: Slice, session_id: str) -> Session:
    async with database.snapshot(slice.scope) as session:
        found = await _load_sessions(session, slice, [session_id])
    if not found:
        raise UnknownSessionError
    return found[0]


async def list_covering_evaluators(
    database: Database, scope: Scope, session_id: str, evaluators: Sequence[EvaluatorRow]
) -> list[str]:
    """Those whose filters and sample the session is within."""
    within = [and_(*states.coverage_conditions(one.filters, one.sample_rate)) for one in evaluators]
    wanted = sqlalchemy.select(col(SessionRow.session_id), *within)
    its_row = col(SessionRow.org_id) == scope.org_id, col(SessionRow.session_id) == session_id
    async with database.snapshot(scope) as session:
        rows = await fetch_rows(session, wanted.where(*its_row))
    if not rows:
        raise UnknownSessionError
    return [one.name for one, covers in zip(evaluators, rows[0][1:], strict=True) if covers]


def _named_evaluator_conditions(slice: Slice) -> Conditions:
    named = dimension_conditions(EvaluationRow, {"evaluator": slice.filter.evaluator})
    return [col(EvaluationRow.org_id) == slice.scope.org_id, *named]


async def _load_sessions(session: AsyncSession, slice: Slice, ids: list[str]) -> list[Session]:
    """Returns the sessions that exist, in the order given."""
    scope, in_view = slice.scope, slice.evaluators
    in_session = EventRow.org_id == scope.org_id, EventRow.session_id == SessionRow.session_id
    its_events = select(EventRow.id).where(*in_session)
    first = its_events.order_by(col(EventRow.ts), col(EventRow.id)).limit(1).scalar_subquery()
    last = its_events.order_by(col(EventRow.ts).desc(), col(EventRow.id).desc()).limit(1).scalar_subquery()
    listed = sqlalchemy.select(
        SessionRow, first, last, states.is_history(), *map(states.evaluation_state_column, in_view)
    )
    wanted = listed.where(col(SessionRow.org_id) == scope.org_id, one_of(SessionRow.session_id, ids))
    details = {found[0].session_id: found for found in await session.exec(wanted)}  # type: ignore[call-overload]
    rows = [details[name][0] for name in ids if name in details]
    results = await _load_standings(session, slice, ids)
    agents = await roster.load_agents_by_session(session, scope, rows)

    def whole(row: SessionRow) -> Session:
        _, first_id, last_id, is_history, *its_states = details[row.session_id]
        standings = results[row.session_id]
        for standing in standings.values():
            if standing.latest and standing.latest.event_count < row.event_count:
                standing.state = EvaluationState.STALE
        for evaluator, state in zip(in_view, its_states, strict=True):
            if evaluator.enabled or evaluator.name in standings or state != EvaluationState.NO_EVALUATOR:
                standing = standings.setdefault(evaluator.name, Standing(state=state, latest=None))
                standing.state = EvaluationState(state)
        names = sorted(standings, key=lambda name: (name != DEFAULT_EVALUATOR, name))
        latest = [standing.latest for standing in standings.values() if standing.latest]
        return Session(
            **row.model_dump(exclude={"agents"}) | _profile_fields(row, scope),
            first_event_id=first_id,
            last_event_id=last_id,
            is_history=is_history,
            agents=_agents_busiest_first(agents[row.session_id]),
            evaluation_state=states.overall_state(its_states, are_named=bool(slice.filter.evaluator)),
            evaluators={name: standings[name] for name in names},
            latest_evaluation=max(
                latest, key=lambda one: (one.evaluator == DEFAULT_EVALUATOR, one.completed_at), default=None
            ),
        )

    return list(map(whole, rows))


def _profile_fields(row: SessionRow, scope: Scope) -> dict[str, Any]:
    duration = (row.ended_at or row.last_event_at) - row.started_at
    silent_calls = 0 if row.has_reply_text else row.silent_calls
    return {
        "silent_calls": silent_calls,
        "unread_attributes": row.unread_attributes if silent_calls or row.wordless_calls else [],
        "goal": row.goal if scope.allows(Permission.EVENTS_READ) else None,
        "tags": dict(map(read_pair, trait_values(row.traits, "tag"))),
        "tags_left_out": row.openings.get(row.agent_id, {}).get("tags_left_out", 0),
        "duration_ms": round(duration / timedelta(milliseconds=1)),
        "tool_calls": max(row.tool_uses, row.tool_results),
        **{f"{name}s": trait_values(row.traits, name) for name in ("model", "tool", "failure")},
    }


async def _load_standings(
    session: AsyncSession, slice: Slice, ids: list[str]
) -> defaultdict[str, dict[str, Standing]]:
    """Returns them by session and evaluator. The state is the one that stays if the evaluator has been deleted."""
    pair = col(EvaluationRow.session_id), col(EvaluationRow.evaluator)

    async def newest(session_ids: list[str], *conditions: Any) -> list[Evaluation]:
        results = select(EvaluationRow).where(*_named_evaluator_conditions(slice))
        wanted = results.where(one_of(pair[0], session_ids), *conditions)
        newest_first = col(EvaluationRow.completed_at).desc(), col(EvaluationRow.position).desc()
        in_order = wanted.ext(distinct_on(*pair)).order_by(*pair, *newest_first)
        rows = await session.exec(in_order) if session_ids else ()
        return [Evaluation.model_validate(row, from_attributes=True) for row in rows]

    found: defaultdict[str, dict[str, Standing]] = defaultdict(dict)
    latest = await newest(ids, col(EvaluationRow.is_latest))
    for result in latest:
        found[result.session_id][result.evaluator] = Standing(state=EvaluationState.EVALUATED, latest=result)
    is_done, latest_ids = EvaluationRow.status == EvaluationStatus.DONE, {one.id for one in latest}
    earlier = {"last_done": await newest([one.session_id for one in latest if one.error], is_done)}
    if not slice.counts_only_the_latest:
        earlier["matched"] = await newest(ids, is_done, *counted_result_conditions(slice, EvaluationRow))
    for field, results in earlier.items():
        for result in (one for one in results if one.id not in latest_ids):
            setattr(found[result.session_id][result.evaluator], field, result)
    return found


def _agents_busiest_first(agents: dict[str, AgentFacts]) -> list[AgentCount]:
    counts = (AgentCount(agent_id=name, event_count=agent.event_count) for name, agent in agents.items())
    return sorted(counts, key=lambda agent: (-agent.event_count, agent.agent_id))


async def count_all_and_with_id_prefix(database: Database, scope: Scope, prefix: str) -> tuple[int, int]:
    """How many sessions there are, and how many of their ids start so."""
    matching = func.count().filter(col(SessionRow.session_id).startswith(prefix, autoescape=True))
    counted = select(func.count(), matching).where(SessionRow.org_id == scope.org_id)
    return (await database.read_tuples(scope, counted))[0]
