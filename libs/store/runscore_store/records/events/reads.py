"""Lists, follows and counts events."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, DateTime, func, literal, true, tuple_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.events import ErrorSummary
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES
from runscore_contracts.queries.events import EventFilter, EventQuery, FeedQuery
from runscore_domain.errors import BadQueryError
from runscore_domain.searches import SearchProgress
from runscore_store.database.connections import Database
from runscore_store.database.paging import ListPart, split_page
from runscore_store.database.scope import Scope
from runscore_store.records.cursors import load_cursor_position
from runscore_store.records.events import parts
from runscore_store.records.events.committed import load_last_settled_event_id
from runscore_store.records.stepping import SteppedSearch
from runscore_store.slicing import event_search
from runscore_store.slicing.operators import Conditions, list_index_condition, time_conditions
from runscore_store.slicing.resolving import name_conditions
from runscore_store.tables.events import WHOLE_SIZE, EventRow
from runscore_store.tables.sessions import SessionRow

_BINS = 24
_FIRST_STEP = 1000


async def load_event_page(
    database: Database, scope: Scope, query: EventQuery
) -> tuple[Sequence[EventRow], int | None]:
    keys = col(EventRow.ts), col(EventRow.id)
    ascending = query.order == "asc"
    async with database.snapshot(scope) as session:
        where = await _event_conditions(session, scope, query)
        if query.cursor is not None:
            last = await load_cursor_position(session, scope, *keys, query.cursor)
            where.append(tuple_(*keys) > last if ascending else tuple_(*keys) < last)
        order = [key.asc() if ascending else key.desc() for key in keys]
        return await _load_rows_and_cursor(session, where, order, query.limit)


async def search_event_page(
    database: Database, scope: Scope, query: EventQuery, so_far: SearchProgress
) -> tuple[Sequence[EventRow], int | None, SearchProgress | None]:
    """Returns the page that a moment's search finds, and where to go on from if the search is not complete."""
    if not query.search or query.order == "asc":
        return *await load_event_page(database, scope, query), None
    keys = col(EventRow.ts), col(EventRow.id)
    if so_far.reached and not re.fullmatch("[0-9]{1,18}", so_far.reached):
        raise BadQueryError("reached: it is no event's id")
    cursor, earlier = int(so_far.reached) if so_far.reached else query.cursor, so_far.found[: query.limit]
    async with database.snapshot(scope) as session:
        listed = await _event_conditions(session, scope, query.model_copy(update={"search": []}))
        walk = SteppedSearch(keys, listed, await _event_conditions(session, scope, query), _FIRST_STEP)
        after = None if cursor is None else await load_cursor_position(session, scope, *keys, cursor)
        wanted = ListPart(query.limit + 1 - len(earlier), after)
        found, last = await walk.find_ids_for_a_moment(session, wanted, is_resumed=bool(so_far.reached))
        these = [col(EventRow.org_id) == scope.org_id, col(EventRow.id).in_([*earlier, *found])]
        rows, older = await _load_rows_and_cursor(session, these, [key.desc() for key in keys], query.limit)
    if older or not last:
        return rows, older, None
    return rows, older, SearchProgress([row.id for row in rows], str(last[1]), last[0])


async def load_events_after_cursor(
    database: Database, scope: Scope, query: FeedQuery
) -> tuple[Sequence[EventRow], int]:
    """Returns the events stored since `cursor`, whatever their timestamps, each exactly once."""
    committed = await load_last_settled_event_id(database)
    if query.cursor is None or query.cursor >= committed:
        return [], committed if query.cursor is None else query.cursor
    async with database.snapshot(scope) as session:
        where = await _event_conditions(session, scope, query)
        where.append(col(EventRow.id).between(query.cursor + 1, committed))
        rows, cursor = await _load_rows_and_cursor(session, where, [col(EventRow.id).asc()], query.limit)
    return rows, cursor or committed


class Arrivals(NamedTuple):
    rows: Sequence[EventRow]
    """The latest arrival comes first."""
    cursor: int
    passed_over: int | None
    """If there were too many events, this is the highest id that was left out."""


async def load_newest_arrivals(
    database: Database, scope: Scope, query: FeedQuery, up_to: int | None = None
) -> Arrivals:
    """Returns only the newest events, because a live view would rather pass over events than fall behind."""
    highest = await load_last_settled_event_id(database) if up_to is None else up_to
    async with database.snapshot(scope) as session:
        where = await _event_conditions(session, scope, query)
        where.append(col(EventRow.id).between((query.cursor or 0) + 1, highest))
        rows, last = await _load_rows_and_cursor(session, where, [col(EventRow.id).desc()], query.limit)
    return Arrivals(rows, max(highest, query.cursor or 0), last and last - 1)


async def _event_conditions(session: AsyncSession, scope: Scope, query: EventFilter) -> Conditions:
    fields = "session_id", "agent_id", "event_type", "environment", "error_type"
    found = [
        col(EventRow.org_id) == scope.org_id,
        # The events of named sessions are found by the sessions' ids, which is quicker than a list index.
        true() if query.session_id else list_index_condition(EventRow.ts),
        *await name_conditions(session, scope, EventRow, query, *fields),
        *time_conditions(EventRow.ts, query.ts_from, None),
    ]
    if query.ts_to:
        found.append(col(EventRow.ts) < query.ts_to)
    if query.errored:
        found.append(col(EventRow.is_error) == true())
    if query.search:
        found.append(event_search.payload_has_any_phrase(query.search))
    if query.search_exclude:
        found.append(~event_search.payload_has_any_phrase(query.search_exclude))
    return found


async def _load_rows_and_cursor(
    session: AsyncSession, where: Conditions, order: Sequence[ColumnElement[Any]], limit: int
) -> tuple[Sequence[EventRow], int | None]:
    """A page of large events ends early, so that no reply is larger than a transcript may be."""
    sized = select(EventRow.id, WHOLE_SIZE).where(*where)
    found = (await session.exec(sized.order_by(*order).limit(limit + 1))).all()
    fitting = sum(total <= MAX_TRANSCRIPT_BYTES for total in accumulate(size for _, size in found))
    ids, cursor = split_page([row[0] for row in found], min(limit, max(fitting, 1)), int)
    rows = (await session.exec(select(EventRow).where(col(EventRow.id).in_(ids)).order_by(*order))).all()
    await parts.restore_whole_payloads(session, rows)
    return rows, cursor


async def load_error_summary(database: Database, scope: Scope, query: EventFilter) -> ErrorSummary:
    """The bins divide the range asked for, closed by the first or the last error, into equal parts."""
    ts = col(EventRow.ts)
    bins = [0] * _BINS
    async with database.snapshot(scope) as session:
        where = await _event_conditions(session, scope, query.model_copy(update={"errored": True}))
        sessions_hit = func.count(col(EventRow.session_id).distinct())
        agents_hit = func.count(col(EventRow.agent_id).distinct())
        totals = select(func.min(ts), func.max(ts), sessions_hit, agents_hit).where(*where)
        first, last, sessions, agents = (await session.exec(totals)).one()
        if first:
            start, end = query.ts_from or first, query.ts_to or last
            elapsed = func.extract("epoch", ts - literal(start, DateTime(timezone=True)))
            whole = Decimal(str((end - start).total_seconds()))
            number = (
                func.least(func.floor(elapsed * _BINS / whole), _BINS - 1) if whole else literal(_BINS - 1)
            )
            counted = select(number.label("bin"), func.count()).where(*where).group_by("bin")
            for index, count in await session.exec(counted):
                bins[int(index)] = count
    return ErrorSummary(total=sum(bins), sessions=sessions, agents=agents, last_ts=last, bins=bins)


async def load_first_matching_events(
    database: Database, scope: Scope, session_ids: list[str], terms: list[str]
) -> Sequence[EventRow]:
    """Returns, for each session, the first event that holds one of the terms."""
    its_own = col(EventRow.org_id) == scope.org_id, col(EventRow.session_id) == SessionRow.session_id
    matching = select(EventRow.id).where(*its_own, event_search.payload_has_any_phrase(terms))
    first = matching.order_by(col(EventRow.ts), col(EventRow.number))
    of_each = select(first.limit(1).correlate(SessionRow).scalar_subquery()).where(
        SessionRow.org_id == scope.org_id, col(SessionRow.session_id).in_(session_ids)
    )
    async with database.snapshot(scope) as session:
        ids = (await session.exec(of_each)).all()
        rows = (await session.exec(select(EventRow).where(col(EventRow.id).in_(ids)))).all()
        await parts.restore_whole_payloads(session, rows)
    return rows
