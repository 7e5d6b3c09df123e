from collections.abc import Sequence

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.events import ErrorSummary
from runscore_contracts.queries.events import EventFilter, EventQuery, FeedQuery
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_domain.searches import SearchProgress
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records.events import outline, reads
from runscore_store.records.events.committed import load_last_settled_event_id
from runscore_store.records.facets import names
from runscore_store.tables.events import EventRow

Events = Sequence[EventRow]


@needs(Permission.EVENTS_READ)
async def load_event_page(backends: Backends, scope: Scope, query: EventQuery) -> tuple[Events, int | None]:
    return await reads.load_event_page(backends.database, scope, query)


@needs(Permission.EVENTS_READ)
async def search_events_so_far(
    backends: Backends, scope: Scope, query: EventQuery, so_far: SearchProgress
) -> tuple[Events, int | None, SearchProgress | None]:
    return await reads.search_event_page(backends.database, scope, query, so_far)


@needs(Permission.EVENTS_READ)
async def load_event_feed(backends: Backends, scope: Scope, query: FeedQuery) -> tuple[Events, int]:
    return await reads.load_events_after_cursor(backends.database, scope, query)


@needs(Permission.EVENTS_READ)
async def load_newest_events_since(
    backends: Backends, scope: Scope, query: FeedQuery, up_to: int | None
) -> reads.Arrivals:
    return await reads.load_newest_arrivals(backends.database, scope, query, up_to)


@needs(Permission.EVENTS_READ)
async def load_current_feed_cursor(backends: Backends, _: Scope) -> int:
    return await load_last_settled_event_id(backends.database)


@needs(Permission.EVENTS_READ)
async def summarise_errors(backends: Backends, scope: Scope, query: EventFilter) -> ErrorSummary:
    return await reads.load_error_summary(backends.database, scope, query)


@needs(Permission.EVENTS_READ)
async def list_facet_values(
    backends: Backends, scope: Scope, kind: str, limit: int | None = None
) -> list[str]:
    facet = kind if kind in facets.EVENT_FACETS else DIMENSIONS[kind].facet
    return await names.list_names(backends.database, scope, facet, limit)


@needs(Permission.EVENTS_READ)
async def load_event_payload(backends: Backends, scope: Scope, event_id: int) -> str:
    return await outline.load_event_payload(backends.database, scope, event_id)
