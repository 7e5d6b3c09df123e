from collections.abc import Sequence

from runscore_contracts.dimensions import DIMENSIONS
from runscore_contracts.events import ErrorSummary
from runscore_contracts.queries.events import EventFilter
from runscore_contracts.states import Permission
from runscore_domain import facets
from runscore_query.forwarding import guarded
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records.events import outline, reads
from runscore_store.records.events.committed import load_last_settled_event_id
from runscore_store.records.facets import names
from runscore_store.tables.events import EventRow

Events = Sequence[EventRow]

load_event_page = guarded(reads.load_event_page, Permission.EVENTS_READ)
search_events_so_far = guarded(reads.search_event_page, Permission.EVENTS_READ)
load_event_feed = guarded(reads.load_events_after_cursor, Permission.EVENTS_READ)
load_newest_events_since = guarded(reads.load_newest_arrivals, Permission.EVENTS_READ)
load_event_payload = guarded(outline.load_event_payload, Permission.EVENTS_READ)


@needs(Permission.EVENTS_READ)
async def load_current_feed_cursor(backends: Backends, _: Scope) -> int:
    return await load_last_settled_event_id(backends.database)


@needs(Permission.EVENTS_READ)
async def summarise_errors(backends: Backends, scope: Scope, query: EventFilter) -> ErrorSummary:
    """Counts of the matching events that are errors."""
    return await reads.load_error_summary(backends.database, scope, query)


@needs(Permission.EVENTS_READ)
async def list_facet_values(
    backends: Backends, scope: Scope, kind: str, limit: int | None = None
) -> list[str]:
    facet = kind if kind in facets.EVENT_FACETS else DIMENSIONS[kind].facet
    return await names.list_names(backends.database, scope, facet, limit)
