"""Lists events."""

from collections.abc import Sequence
from itertools import accumulate

from sqlalchemy import func, true, tuple_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.filters import EventFilter, EventQuery
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES
from runscore_store.database import Database
from runscore_store.reads import search
from runscore_store.reads.matching import BadQueryError, Conditions, name_conditions, page_of
from runscore_store.tables import EventRow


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
    """A page of large events ends early, so that no reply is larger than a transcript may be."""
    keys = col(EventRow.ts), col(EventRow.id)
    ascending = query.order == "asc"
    order = [key.asc() if ascending else key.desc() for key in keys]
    async with database.snapshot() as session:
        where = await conditions(session, query)
        if query.cursor is not None:
            last = (await session.exec(select(*keys).where(EventRow.id == query.cursor))).first()
            if last is None:
                raise BadQueryError("cursor: no such event; pass the `next_cursor` of a page")
            where.append(tuple_(*keys) > tuple(last) if ascending else tuple_(*keys) < tuple(last))
        sized = select(EventRow.id, func.octet_length(EventRow.payload)).where(*where)
        found = (await session.exec(sized.order_by(*order).limit(query.limit + 1))).all()
        fitting = sum(total <= MAX_TRANSCRIPT_BYTES for total in accumulate(size for _, size in found))
        ids, cursor = page_of([row[0] for row in found], min(query.limit, fitting), int)
        rows = await session.exec(select(EventRow).where(col(EventRow.id).in_(ids)).order_by(*order))
        return rows.all(), cursor
