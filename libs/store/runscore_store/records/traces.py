"""Holds the spans of OpenTelemetry traces until they can become events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope


@dataclass
class LockedTrace:
    """The caller changes the trace, and `save_traces` writes the changes."""

    trace_id: str
    placed: str
    rooted: bool
    waiting: bool
    session_id: str | None
    is_joining: bool
    has_places: bool
    to_place: list[tuple[str, str, str]] = field(default_factory=list)
    """Each item is a span's id, its parent's id, and its place."""
    to_hold: dict[str, str] = field(default_factory=dict)
    to_release: list[str] = field(default_factory=list)


_COLUMNS = """
replace(trace_id::text, '-', ''), placed, rooted, waiting, session_id, joining_since IS NOT NULL, has_places
"""
_LOCK = f"""
INSERT INTO traces (org_id, trace_id) SELECT $1, * FROM unnest($2::uuid[]) ORDER BY 2
ON CONFLICT (org_id, trace_id) DO UPDATE SET arrived_at = runscore_now()
RETURNING {_COLUMNS}
"""


class TraceWait(Enum):
    """Each value is the column that holds the time from which the wait is counted."""

    FOR_ROOT = "arrived_at"
    FOR_JOINS = "joining_since"

    @property
    def is_over_sql(self) -> str:
        only_waiting = "waiting AND " if self is TraceWait.FOR_ROOT else ""
        return f"{only_waiting}{self.value} <= runscore_now() - make_interval(secs => $1)"


_HOLD = """
INSERT INTO spans (org_id, trace_id, span_id, span) SELECT $1, * FROM unnest($2::uuid[], $3::text[], $4::text[])
ON CONFLICT DO NOTHING
"""
_RELEASE = """
DELETE FROM spans
WHERE org_id = $1 AND trace_id = ANY($2) AND (trace_id, span_id) IN (SELECT * FROM unnest($2::uuid[], $3::text[]))
"""
_PLACE = """
INSERT INTO places AS p (org_id, trace_id, span_id, parent_id, place)
SELECT $1, * FROM unnest($2::uuid[], $3::text[], $4::text[], $5::text[])
ON CONFLICT (trace_id, org_id, span_id) DO UPDATE SET place = excluded.place WHERE p.place <> excluded.place
"""
_PLACES_NEAR = """
SELECT found.* FROM unnest($3::text[]) AS id, LATERAL (
    SELECT span_id, place FROM places WHERE (trace_id, org_id, span_id) = ($2, $1, id) LIMIT 1
) AS found
UNION ALL
SELECT found.* FROM unnest($4::text[]) AS id, LATERAL (
    SELECT span_id, place FROM places WHERE (parent_id, trace_id) = (id, $2) AND org_id = $1 OFFSET 0
) AS found
"""
_FORGET = "DELETE FROM traces WHERE org_id = $1 AND trace_id = ANY($2)"
_SAVE = """
UPDATE traces t SET (placed, rooted, waiting, session_id, has_places)
    = (new.placed, new.rooted, new.waiting, new.session_id, new.has_places),
    joining_since = CASE WHEN new.is_joining THEN coalesce(joining_since, runscore_now()) END
FROM unnest($2::uuid[], $3::text[], $4::bool[], $5::bool[], $6::text[], $7::bool[], $8::bool[])
     AS new (trace_id, placed, rooted, waiting, session_id, is_joining, has_places)
WHERE t.org_id = $1 AND t.trace_id = ANY($2) AND t.trace_id = new.trace_id
"""


async def lock_traces(connection: Connection, scope: Scope, trace_ids: list[str]) -> list[LockedTrace]:
    """Creates the traces that are new, and starts the quiet time of the others again."""
    return [LockedTrace(*row) for row in await connection.fetch(_LOCK, scope.org_id, trace_ids)]


async def find_due_trace_ids(
    database: Database, wait: TraceWait, seconds: float, limit: int
) -> dict[Scope, list[str]]:
    """Returns for each organisation up to `limit` of the traces that have waited longest."""
    query = f"""
    SELECT o.id, array(
        SELECT replace(trace_id::text, '-', '') FROM traces WHERE org_id = o.id AND {wait.is_over_sql}
        ORDER BY {wait.value} LIMIT $2
    ) FROM orgs o
    """
    return {Scope(org_id): ids for org_id, ids in await database.fetch(query, seconds, limit) if ids}


async def lock_due_traces(
    connection: Connection, scope: Scope, trace_ids: list[str], wait: TraceWait, seconds: float
) -> list[LockedTrace]:
    query = f"""
    SELECT {_COLUMNS} FROM traces WHERE {wait.is_over_sql} AND org_id = $2 AND trace_id = ANY($3) FOR UPDATE SKIP LOCKED
    """
    return [LockedTrace(*row) for row in await connection.fetch(query, seconds, scope.org_id, trace_ids)]


async def restart_trace_wait(database: Database, scope: Scope, trace_id: str, wait: TraceWait) -> None:
    statement = f"UPDATE traces SET {wait.value} = runscore_now() WHERE org_id = $1 AND trace_id = $2"
    await database.execute(statement, scope.org_id, trace_id)


async def load_nearby_places(
    connection: Connection, scope: Scope, trace: LockedTrace, span_ids: set[str], parent_ids: set[str]
) -> dict[str, str]:
    """Returns the places of these spans, of their parents and of their children, by span id."""
    own_and_parents = list(span_ids | parent_ids)
    rows = await connection.fetch(_PLACES_NEAR, scope.org_id, trace.trace_id, own_and_parents, list(span_ids))
    return {span_id: place for span_id, place in rows}  # noqa: C416


async def load_held_spans(
    connection: Connection, scope: Scope, traces: Sequence[LockedTrace]
) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    if wanted := [trace.trace_id for trace in traces]:
        query = "SELECT trace_id, span_id, span FROM spans WHERE org_id = $1 AND trace_id = ANY($2)"
        for trace_id, key, span in await connection.fetch(query, scope.org_id, wanted):
            found.setdefault(trace_id.hex, {})[key] = span
    return found


async def save_traces(connection: Connection, scope: Scope, traces: Sequence[LockedTrace]) -> None:
    """A trace with no session and nothing waiting is forgotten."""
    held = [(trace.trace_id, *span) for trace in traces for span in trace.to_hold.items()]
    released = [(trace.trace_id, span_id) for trace in traces for span_id in trace.to_release]
    placed = [(trace.trace_id, *place) for trace in traces for place in trace.to_place]
    kept = [
        (t.trace_id, t.placed, t.rooted, t.waiting, t.session_id, t.is_joining, t.has_places)
        for t in traces
        if t.waiting or t.session_id
    ]
    spent = [(trace.trace_id,) for trace in traces if not (trace.waiting or trace.session_id)]
    writes = (_HOLD, held), (_RELEASE, released), (_PLACE, placed), (_SAVE, kept), (_FORGET, spent)
    for statement, rows in writes:
        if rows:
            await connection.execute(statement, scope.org_id, *zip(*rows, strict=True))
