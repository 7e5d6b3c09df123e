"""The grid's search, which shows the newest matches while it goes on looking for older ones."""

from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.queries.filters import SessionFilter
from runscore_contracts.queries.lists import SessionQuery, SortedSessions
from runscore_contracts.sessions import Session, SessionPage
from runscore_domain.searches import SoFar
from runscore_store import slicing
from runscore_store.database.connections import Database
from runscore_store.database.paging import Part
from runscore_store.database.scope import Scope
from runscore_store.records.sessions import reads
from runscore_store.records.sessions.ordering import BY_START, Order, Place
from runscore_store.records.stepping import Walk
from runscore_store.tables.events import EventRow

_FIRST_STEP = 200


async def _walk(
    session: AsyncSession, scope: Scope, query: SessionFilter, evaluators: reads.Evaluators
) -> Walk:
    unsearched = query.model_copy(update={"search": []})
    listed, matching = [
        await slicing.sessions(session, scope, one, evaluators) for one in (unsearched, query)
    ]
    # Ids alone are looked up at once, however old.
    _, phrases = await slicing.ids_and_phrases(session, scope, query.search)
    return Walk(BY_START, listed if phrases else matching, matching, _FIRST_STEP)


async def page(
    database: Database, scope: Scope, query: SessionQuery, evaluators: reads.Evaluators, so_far: SoFar
) -> tuple[SessionPage, SoFar | None]:
    """With where to go on from, unless the page is complete. Any order but the newest first needs every match."""
    if not query.search or query.sort or reads.is_backwards(query.cursor):
        return await reads.page(database, scope, query, evaluators), None
    async with database.snapshot(scope) as session:
        of_events = select(EventRow.session_id).where(
            EventRow.org_id == scope.org_id, col(EventRow.id).in_(so_far.found[: query.limit])
        )
        earlier = list(await session.exec(of_events))
        order, cursor = await Order.of(session, scope, query, evaluators), so_far.reached or query.cursor
        found, last = await (await _walk(session, scope, query, evaluators)).some(
            session,
            Part(query.limit + 1 - len(earlier), order.read(cursor)[:2] if cursor else None),
            is_resumed=bool(so_far.reached),
        )
    shown = SessionPage(sessions=[], next_cursor=None)
    if ids := earlier + found:
        named = query.model_copy(update={"session_id": ids, "search": []})
        shown = await reads.page(database, scope, named, evaluators)
    return shown, last and SoFar(
        [one.first_event_id for one in shown.sessions], Place(*last).as_cursor(), last[0]
    )


async def count(
    database: Database, scope: Scope, query: SessionFilter, most: int, evaluators: reads.Evaluators
) -> tuple[int, bool]:
    """Those that a moment's search finds, and whether it ran out of time."""
    async with database.snapshot(scope) as session:
        found, last = await (await _walk(session, scope, query, evaluators)).some(session, Part(most))
    return len(found), last is not None


async def neighbours(
    database: Database, scope: Scope, query: SortedSessions, of: Session, evaluators: reads.Evaluators
) -> list[str | None]:
    """Of a search's matches, only those that are found in a moment."""
    if not query.search or query.sort:
        return await reads.neighbours(database, scope, query, of, evaluators)
    async with database.snapshot(scope) as session:
        walk = await _walk(session, scope, query, evaluators)
        parts = (Part(1, (of.started_at, of.session_id), backwards) for backwards in (True, False))
        return [next(iter((await walk.some(session, part))[0]), None) for part in parts]
