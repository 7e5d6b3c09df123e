"""Builds the evaluator's request, which is also the export."""

import asyncio
import json
from datetime import datetime
from typing import Any, NamedTuple

from runscore_contracts.evaluator import SCHEMA_VERSION
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES, MIB, describe_size
from runscore_contracts.times import format_time
from runscore_domain import repeats
from runscore_domain.errors import TranscriptTooLargeError, UnknownSessionError
from runscore_domain.folding import RequestFolder
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.events import parts


class TranscriptHead(NamedTuple):
    """Describes a session at one moment. Its transcript is the events numbered up to `event_count`."""

    org_id: int
    session_id: str
    agent_id: str
    environment: str
    started_at: datetime
    ended_at: datetime | None
    event_count: int
    payload_bytes: int


HEAD_COLUMNS = ", ".join(f"s.{name}" for name in TranscriptHead._fields)

_UP_TO_PAYLOAD = """
'{"id":' || e.id || ',"ts":"' || to_char(e.ts AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
|| '","event_type":' || to_json(e.event_type)::text || ',"payload":'
"""
# Postgres splices the stored text: no payload is parsed, and a long session does not hold up the event loop.
_SPLICED = f"""
convert_to(coalesce(string_agg({_UP_TO_PAYLOAD} || e.payload || '}}', ',' ORDER BY e.ts, e.number), ''), 'UTF8')
"""

_IN_PORTIONS = f"""
SELECT array_agg(id) FROM (
    SELECT id, sum(coalesce(whole_size, octet_length(payload))) OVER (ORDER BY ts, number) AS size_so_far
    FROM events WHERE org_id = $1 AND session_id = $2 AND number <= $3
) AS sized GROUP BY size_so_far / {16 * MIB} ORDER BY size_so_far / {16 * MIB}
"""
_PORTION = f"""
SELECT {_UP_TO_PAYLOAD}, convert_to(payload, 'UTF8') AS payload, event_type, agent_id, is_error
FROM events e WHERE id = ANY($1) ORDER BY ts, number
"""


StoredTranscript = list[bytes]
"""The first item is the events as JSON, with gaps. The session's parts follow, each at its own number."""


def stored_transcript_sql(org_id: str, session_id: str, event_count: str) -> str:
    """Returns the query for a stored transcript. Each argument is an SQL expression."""
    return f"""
    SELECT {_SPLICED} || array(
        SELECT convert_to(text, 'UTF8') FROM parts p WHERE p.org_id = {org_id} AND p.session_id = {session_id}
        ORDER BY p.number
    )
    FROM events e WHERE e.org_id = {org_id} AND e.session_id = {session_id} AND e.number <= {event_count}
    """


async def load_transcript_head(database: Database, scope: Scope, session_id: str) -> TranscriptHead:
    query = f"SELECT {HEAD_COLUMNS} FROM sessions s WHERE org_id = $1 AND session_id = $2"
    row = await database.fetchrow(query, scope.org_id, session_id)
    if row is None:
        raise UnknownSessionError
    return TranscriptHead(*row)


async def build_transcript(
    database: Database, head: TranscriptHead, stored: StoredTranscript | None = None, *, folded: bool = False
) -> bytes:
    """The transcript is folded if asked, or if it would be too large. The caller may have read `stored` already."""
    if not folded and head.payload_bytes <= MAX_TRANSCRIPT_BYTES:
        transcript = _transcript_json(head, await _load_whole_events_json(database, head, stored))
        if len(transcript) <= MAX_TRANSCRIPT_BYTES:
            return transcript
    transcript = _transcript_json(head, await _load_folded_events_json(database, head), folded=True)
    _check_transcript_size(len(transcript))
    return transcript


def _transcript_json(head: TranscriptHead, events: bytes, **more: object) -> bytes:
    fields = {
        "schema_version": SCHEMA_VERSION,
        "session_id": head.session_id,
        "agent_id": head.agent_id,
        "environment": head.environment,
        "started_at": format_time(head.started_at),
        "ended_at": head.ended_at and format_time(head.ended_at),
        **more,
    }
    opening = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).removesuffix("}")
    return b'%s,"events":[%s]}' % (opening.encode(), events)


def _check_transcript_size(size: int) -> None:
    if size > MAX_TRANSCRIPT_BYTES:
        limit = describe_size(MAX_TRANSCRIPT_BYTES)
        raise TranscriptTooLargeError(f"the transcript is over the limit of {limit}")


async def _load_whole_events_json(
    database: Database, head: TranscriptHead, stored: StoredTranscript | None
) -> bytes:
    if stored is None:
        query = stored_transcript_sql("$1", "$2", "$3")
        stored = await database.fetchval(query, head.org_id, head.session_id, head.event_count)
    return repeats.with_gaps_filled(stored[0], dict(enumerate(stored))) if len(stored) > 1 else stored[0]


async def _load_folded_events_json(database: Database, head: TranscriptHead) -> bytes:
    """Reads a few MiB at a time, because the stored events may be far larger than the folded ones."""
    folder, shared, folded, size = RequestFolder(), dict[int, bytes](), [], 0
    listed = await database.fetch(_IN_PORTIONS, head.org_id, head.session_id, head.event_count)
    for (ids,) in listed:
        async with database.connection() as connection:
            rows = await connection.fetch(_PORTION, ids)
            if len(rows) < len(ids):
                raise UnknownSessionError
            payloads = (row["payload"] for row in rows)
            shared |= await parts.load_parts_used_by(
                connection, head.org_id, head.session_id, payloads, shared
            )
        folded.append(await asyncio.to_thread(_folded_events_json, folder, rows, shared))
        size += len(folded[-1])
        _check_transcript_size(size)
    return b",".join(folded)


def _folded_events_json(folder: RequestFolder, rows: list[Any], shared: repeats.Parts) -> bytes:
    events = []
    for opening, payload, event_type, agent_id, is_error in rows:
        folded = folder.folded_payload(event_type, agent_id, payload, shared, is_error=is_error)
        events.append(b"%s%s}" % (opening.encode(), folded))
    return b",".join(events)
