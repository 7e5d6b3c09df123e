"""The grid's search, which shows the newest matches while it goes on looking for older ones."""

from sqlmodel import col, select

from runscore_contracts.queries.lists import SessionQuery
from runscore_contracts.sessions import Session, SessionPage
from runscore_domain.searches import SearchProgress
from runscore_store.database.connections import Database
from runscore_store.database.paging import ListPart
from runscore_store.records.sessions import reads
from runscore_store.records.sessions.ordering import BY_START, Position, resolve_order
from runscore_store.records.stepping import SteppedSearch
from runscore_store.slicing.selecting import searched_phrases, session_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.events import EventRow

_FIRST_STEP = 200


def _stepped_search(slice: Slice) -> SteppedSearch:
    matching = session_conditions(slice)
    # Ids alone are looked up at once, however old.
    listed = session_conditions(slice.with_filters(search=[])) if searched_phrases(slice) else matching
    return SteppedSearch(BY_START, listed, matching, _FIRST_STEP)


async def list_matches_so_far(
    database: Database, slice: Slice, query: SessionQuery, so_far: SearchProgress
) -> tuple[SessionPage, SearchProgress | None]:
    """Also returns where to go on from, if the page is not full. Any order but the newest first needs every match."""
    if not query.search or query.sort or reads.is_backwards_cursor(query.cursor):
        return await reads.list_sessions(database, slice, query), None
    async with database.snapshot(slice.scope) as session:
        of_events = select(EventRow.session_id).where(
            EventRow.org_id == slice.scope.org_id, col(EventRow.id).in_(so_far.found[: query.limit])
        )
        earlier = list(await session.exec(of_events))
        order, cursor = await resolve_order(session, slice, None), so_far.reached or query.cursor
        part = ListPart(query.limit + 1 - len(earlier), order.read_cursor(cursor)[:2] if cursor else None)
        search = _stepped_search(slice)
        found, last = await search.find_ids_for_a_moment(session, part, is_resumed=bool(so_far.reached))
    shown = SessionPage(sessions=[], next_cursor=None)
    if ids := earlier + found:
        shown = await reads.list_sessions(database, slice.with_filters(session_id=ids, search=[]), query)
    first_event_ids = [one.first_event_id for one in shown.sessions]
    return shown, last and SearchProgress(first_event_ids, Position(*last).as_cursor(), last[0])


async def count_matches_so_far(database: Database, slice: Slice, most: int) -> tuple[int, bool]:
    """Returns how many sessions a moment's search finds, and whether it ran out of time."""
    async with database.snapshot(slice.scope) as session:
        found, last = await _stepped_search(slice).find_ids_for_a_moment(session, ListPart(most))
    return len(found), last is not None


async def load_neighbour_ids(
    database: Database, slice: Slice, sort: str | None, current: Session
) -> list[str | None]:
    """Of a search's matches, only those that are found in a moment can be neighbours."""
    if not slice.filter.search or sort:
        return await reads.load_neighbour_ids(database, slice, sort, current)
    parts = (ListPart(1, (current.started_at, current.session_id), backwards) for backwards in (True, False))
    async with database.snapshot(slice.scope) as session:
        found = [await _stepped_search(slice).find_ids_for_a_moment(session, part) for part in parts]
    return [ids[0] if ids else None for ids, _ in found]
