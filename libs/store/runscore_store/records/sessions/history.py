"""Finds the sessions that came as history, and those that an import must leave alone."""

from collections.abc import Collection

from sqlalchemy import exists, text
from sqlmodel import col, select

from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.slicing.operators import time_conditions
from runscore_store.slicing.slice import Slice
from runscore_store.tables.sessions import HAS_HISTORY, SessionRow

_NOT_IMPORTED = """
SELECT trace_id, session_id FROM traces JOIN sessions USING (session_id, org_id)
WHERE org_id = $1 AND trace_id = ANY($2) AND NOT is_imported
"""


async def find_traces_sessions_not_imported(
    database: Database, scope: Scope, trace_ids: Collection[str]
) -> dict[str, str]:
    """Returns by trace the ids of these traces' sessions that no import made."""
    rows = await database.fetch(_NOT_IMPORTED, scope.org_id, list(trace_ids))
    return {trace_id.hex: session_id for trace_id, session_id in rows}


async def narrowed_to_live_runs(database: Database, slice: Slice) -> Slice:
    """Leaves history out of the slice. A slice with none in its times stays as it is, so that tallies can answer it."""
    in_its_times = time_conditions(SessionRow.started_at, slice.filter.ts_from, slice.filter.ts_to)
    some = exists().where(col(SessionRow.org_id) == slice.scope.org_id, text(HAS_HISTORY), *in_its_times)
    return slice.with_filters(history=False) if await database.read_one(slice.scope, select(some)) else slice
