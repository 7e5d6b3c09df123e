"""Holds the spans of OpenTelemetry traces until they can become events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter

from runscore_contracts.jsontext import parse_payload
from runscore_contracts.status import HeldRun, HeldRuns
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope

_MOST_LISTED_RUNS = 20
# Each look reads all that is held, so a large trace is looked at less often.
_BYTES_A_SECOND_BETWEEN_LOOKS = 500_000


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
    awaits_look: bool
    held_bytes: int
    open_run: str | None
    stored_early: str
    counted_unread: str
    to_place: list[tuple[str, str, str]] = field(default_factory=list)
    """Each item is a span's id, its parent's id, and its place."""
    to_hold: dict[str, str] = field(default_factory=dict)
    to_release: list[str] = field(default_factory=list)


_COLUMNS = """
replace(trace_id::text, '-', ''), placed, rooted, waiting, session_id, joining_since IS NOT NULL, has_places,
look_at IS NOT NULL, held_bytes, open_run, stored_early, counted_unread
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
    FOR_A_LOOK = "look_at"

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
_SAVED_AS_THEY_ARE = {
    **dict.fromkeys(("placed", "session_id", "open_run", "stored_early", "counted_unread"), "text"),
    **dict.fromkeys(("rooted", "waiting", "has_places"), "bool"),
    "held_bytes": "bigint",
}
_SAVED_TYPES = {"trace_id": "uuid", "is_joining": "bool", "awaits_look": "bool", **_SAVED_AS_THEY_ARE}
_SAVE = f"""
UPDATE traces t SET {", ".join(f"{name} = new.{name}" for name in _SAVED_AS_THEY_ARE)},
    joining_since = CASE WHEN new.is_joining THEN coalesce(joining_since, runscore_now()) END,
    look_at = CASE WHEN new.awaits_look THEN
        coalesce(look_at, runscore_now() + make_interval(secs => new.held_bytes / {_BYTES_A_SECOND_BETWEEN_LOOKS}))
    END
FROM unnest({", ".join(f"${number}::{kind}[]" for number, kind in enumerate(_SAVED_TYPES.values(), 2))})
     AS new ({", ".join(_SAVED_TYPES)})
WHERE t.org_id = $1 AND t.trace_id = ANY($2) AND t.trace_id = new.trace_id
"""
_saved_values = attrgetter(*_SAVED_TYPES)
_OPEN_RUNS = f"""
SELECT trace_id, open_run, arrived_at, (SELECT count(*) FROM traces WHERE org_id = $1 AND open_run IS NOT NULL)
FROM traces WHERE org_id = $1 AND open_run IS NOT NULL ORDER BY arrived_at DESC LIMIT {_MOST_LISTED_RUNS}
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
    kept = [_saved_values(trace) for trace in traces if trace.waiting or trace.session_id]
    spent = [(trace.trace_id,) for trace in traces if not (trace.waiting or trace.session_id)]
    writes = (_HOLD, held), (_RELEASE, released), (_PLACE, placed), (_SAVE, kept), (_FORGET, spent)
    for statement, rows in writes:
        if rows:
            await connection.execute(statement, scope.org_id, *zip(*rows, strict=True))


async def list_held_runs(database: Database, scope: Scope) -> HeldRuns:
    rows = await database.fetch(_OPEN_RUNS, scope.org_id)
    latest = [
        HeldRun(**parse_payload(summary), trace_id=trace_id.hex, last_arrived_at=arrived_at)
        for trace_id, summary, arrived_at, _ in rows
    ]
    return HeldRuns(total=rows[0]["count"] if rows else 0, latest=latest)
