"""Lists, follows and counts events."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, DateTime, func, literal, true, tuple_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.api import ErrorSummary
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES
from runscore_domain.filters import EventFilter, EventQuery, FeedQuery
from runscore_store.database import Database
from runscore_store.events import search
from runscore_store.events.committed import settled_event_id
from runscore_store.slicing import BadQueryError, Conditions, name_conditions, page_of
from runscore_store.tables import EventRow

_BINS = 24


async def conditions(session: AsyncSession, query: EventFilter) -> Conditions:
    found = await name_conditions(
        session, EventRow, query, "session_id", "agent_id", "event_type", "environment", "error_type"
    )
    if query.errored:
        found.append(col(EventRow.is_error) == true())
    if query.ts_from:
        found.append(col(EventRow.ts) >= query.ts_from)
    if query.ts_to:
        found.append(col(EventRow.ts) < query.ts_to)
    if query.search:
        found.append(col(EventRow.payload).regexp_match(search.pattern(query.search)))
    if query.search_exclude:
        found.append(~col(EventRow.payload).regexp_match(search.pattern(query.search_exclude)))
    return found


async def page(database: Database, query: EventQuery) -> tuple[Sequence[EventRow], int | None]:
    keys = col(EventRow.ts), col(EventRow.id)
    ascending = query.order == "asc"
    async with database.snapshot() as session:
        where = await conditions(session, query)
        if query.cursor is not None:
            last = (await session.exec(select(*keys).where(EventRow.id == query.cursor))).first()
            if last is None:
                raise BadQueryError("cursor: no such event; pass the `next_cursor` of a page")
            where.append(tuple_(*keys) > tuple(last) if ascending else tuple_(*keys) < tuple(last))
        return await _fetch(
            session, where, [key.asc() if ascending else key.desc() for key in keys], query.limit
        )


async def feed(database: Database, query: FeedQuery) -> tuple[Sequence[EventRow], int]:
    """The events stored since `cursor`, whatever their timestamps, each exactly once."""
    settled = await settled_event_id(database)
    if query.cursor is None or query.cursor >= settled:
        return [], settled if query.cursor is None else query.cursor
    async with database.snapshot() as session:
        where = [*await conditions(session, query), col(EventRow.id).between(query.cursor + 1, settled)]
        rows, cursor = await _fetch(session, where, [col(EventRow.id).asc()], query.limit)
    return rows, cursor or settled


async def newest_since(database: Database, query: FeedQuery) -> tuple[Sequence[EventRow], int]:
    """For a live view, which would rather pass over events than fall behind. The latest arrival comes first."""
    settled = await settled_event_id(database)
    async with database.snapshot() as session:
        where = [
            *await conditions(session, query),
            col(EventRow.id).between((query.cursor or 0) + 1, settled),
        ]
        rows, _ = await _fetch(session, where, [col(EventRow.id).desc()], query.limit)
    return rows, max(settled, query.cursor or 0)


async def _fetch(
    session: AsyncSession, where: Conditions, order: Sequence[ColumnElement[Any]], limit: int
) -> tuple[Sequence[EventRow], int | None]:
    """A page of large events ends early, so that no reply is larger than a transcript may be."""
    sized = select(EventRow.id, func.octet_length(EventRow.payload)).where(*where)
    found = (await session.exec(sized.order_by(*order).limit(limit + 1))).all()
    fitting = sum(total <= MAX_TRANSCRIPT_BYTES for total in accumulate(size for _, size in found))
    ids, cursor = page_of([row[0] for row in found], min(limit, max(fitting, 1)), int)
    rows = await session.exec(select(EventRow).where(col(EventRow.id).in_(ids)).order_by(*order))
    return rows.all(), cursor


async def error_summary(database: Database, query: EventFilter) -> ErrorSummary:
    """The bins divide the range asked for, closed by the first or the last error, into equal parts."""
    ts = col(EventRow.ts)
    bins = [0] * _BINS
    async with database.snapshot() as session:
        where = await conditions(session, query.model_copy(update={"errored": True}))
        sessions_hit, agents_hit = (
            func.count(col(EventRow.session_id).distinct()),
            func.count(col(EventRow.agent_id).distinct()),
        )
        totals = select(func.min(ts), func.max(ts), sessions_hit, agents_hit).where(*where)
        first, last, sessions, agents = (await session.exec(totals)).one()
        if first:
            start, end = query.ts_from or first, query.ts_to or last
            elapsed = func.extract("epoch", ts - literal(start, DateTime(timezone=True)))
            whole = Decimal(str((end - start).total_seconds()))
            number = (
                func.least(func.floor(elapsed * _BINS / whole), _BINS - 1) if whole else literal(_BINS - 1)
            )
            for index, count in await session.exec(
                select(number.label("bin"), func.count()).where(*where).group_by("bin")
            ):
                bins[int(index)] = count
    return ErrorSummary(total=sum(bins), sessions=sessions, agents=agents, last_ts=last, bins=bins)
