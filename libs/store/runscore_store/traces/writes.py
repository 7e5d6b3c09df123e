"""Holds the spans of OpenTelemetry traces until they can become events."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runscore_store.database import Connection


@dataclass
class Trace:
    """A locked trace. The caller changes it, and `save` writes the changes."""

    trace_id: str
    placed: str
    rooted: bool
    waiting: bool
    session_id: str | None
    to_hold: dict[str, str] = field(default_factory=dict)
    to_release: list[str] = field(default_factory=list)


_COLUMNS = "replace(trace_id::text, '-', ''), placed, rooted, waiting, session_id"
_LOCK = f"""
INSERT INTO traces (trace_id) SELECT * FROM unnest($1::uuid[]) ORDER BY 1
ON CONFLICT (trace_id) DO UPDATE SET arrived_at = now()
RETURNING {_COLUMNS}
"""
_LOCK_QUIET = f"""
SELECT {_COLUMNS} FROM traces WHERE waiting AND arrived_at <= now() - make_interval(secs => $1)
ORDER BY arrived_at LIMIT $2 FOR UPDATE SKIP LOCKED
"""
_HOLD = """
INSERT INTO spans (trace_id, span_id, span) SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[])
ON CONFLICT DO NOTHING
"""
_RELEASE = """
DELETE FROM spans WHERE trace_id = ANY($1) AND (trace_id, span_id) IN (SELECT * FROM unnest($1::uuid[], $2::text[]))
"""
_SAVE = """
UPDATE traces t SET (placed, rooted, waiting, session_id) = (new.placed, new.rooted, new.waiting, new.session_id)
FROM unnest($1::uuid[], $2::text[], $3::bool[], $4::bool[], $5::text[])
     AS new (trace_id, placed, rooted, waiting, session_id)
WHERE t.trace_id = ANY($1) AND t.trace_id = new.trace_id
"""


async def lock(connection: Connection, trace_ids: list[str]) -> list[Trace]:
    return [Trace(*row) for row in await connection.fetch(_LOCK, trace_ids)]


async def lock_quiet(connection: Connection, quiet_secs: float, limit: int) -> list[Trace]:
    return [Trace(*row) for row in await connection.fetch(_LOCK_QUIET, quiet_secs, limit)]


async def held_spans(connection: Connection, traces: Sequence[Trace]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    if wanted := [trace.trace_id for trace in traces if trace.waiting]:
        for trace_id, span in await connection.fetch(
            "SELECT trace_id, span FROM spans WHERE trace_id = ANY($1)", wanted
        ):
            found.setdefault(trace_id.hex, []).append(span)
    return found


async def save(connection: Connection, traces: Sequence[Trace]) -> None:
    """A trace with no session and nothing waiting is forgotten."""
    if held := [(trace.trace_id, *span) for trace in traces for span in trace.to_hold.items()]:
        await connection.execute(_HOLD, *zip(*held, strict=True))
    if released := [(trace.trace_id, span_id) for trace in traces for span_id in trace.to_release]:
        await connection.execute(_RELEASE, *zip(*released, strict=True))
    if kept := [
        (t.trace_id, t.placed, t.rooted, t.waiting, t.session_id) for t in traces if t.waiting or t.session_id
    ]:
        await connection.execute(_SAVE, *zip(*kept, strict=True))
    if spent := [trace.trace_id for trace in traces if not (trace.waiting or trace.session_id)]:
        await connection.execute("DELETE FROM traces WHERE trace_id = ANY($1)", spent)
