"""Builds the evaluator's request, which is also the export."""

import json
from datetime import datetime
from typing import NamedTuple

from runscore_contracts.evaluator import SCHEMA_VERSION
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES, describe_size
from runscore_contracts.times import format_time
from runscore_domain.errors import TranscriptTooLargeError, UnknownSessionError
from runscore_store.database import Database
from runscore_store.scope import Scope

_TOO_LARGE = f"the transcript is over the limit of {describe_size(MAX_TRANSCRIPT_BYTES)}"


class TranscriptHead(NamedTuple):
    """A session at one moment. Its transcript is the events numbered up to `event_count`."""

    org_id: int
    session_id: str
    agent_id: str
    environment: str
    started_at: datetime
    ended_at: datetime | None
    event_count: int
    payload_bytes: int


HEAD_COLUMNS = ", ".join(f"s.{name}" for name in TranscriptHead._fields)

# Postgres splices the stored text: no payload is parsed, and a long session does not hold up the event loop.
_SPLICED = """
convert_to(coalesce(string_agg(
    '{"id":' || e.id || ',"ts":"' || to_char(e.ts AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
    || '","event_type":' || to_json(e.event_type)::text || ',"payload":' || e.payload || '}',
    ',' ORDER BY e.ts, e.number
), ''), 'UTF8')
"""


def events_of(org_id: str, session_id: str, event_count: str) -> str:
    """A query for a transcript's events, as JSON. Each argument is SQL."""
    return f"""
    SELECT {_SPLICED} FROM events e
    WHERE e.org_id = {org_id} AND e.session_id = {session_id} AND e.number <= {event_count}
    """


async def current_head(database: Database, scope: Scope, session_id: str) -> TranscriptHead:
    query = f"SELECT {HEAD_COLUMNS} FROM sessions s WHERE org_id = $1 AND session_id = $2"
    async with database.connection() as connection:
        row = await connection.fetchrow(query, scope.org_id, session_id)
    if row is None:
        raise UnknownSessionError
    return TranscriptHead(*row)


async def build(database: Database, head: TranscriptHead, events: bytes | None = None) -> bytes:
    """Reads the events, unless the caller has them from `events_of`."""
    if head.payload_bytes > MAX_TRANSCRIPT_BYTES:
        raise TranscriptTooLargeError(_TOO_LARGE)
    if events is None:
        async with database.connection() as connection:
            query = events_of("$1", "$2", "$3")
            events = await connection.fetchval(query, head.org_id, head.session_id, head.event_count)
    fields = {
        "schema_version": SCHEMA_VERSION,
        "session_id": head.session_id,
        "agent_id": head.agent_id,
        "environment": head.environment,
        "started_at": format_time(head.started_at),
        "ended_at": head.ended_at and format_time(head.ended_at),
    }
    opening = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).removesuffix("}")
    transcript = b'%s,"events":[%s]}' % (opening.encode(), events)
    if len(transcript) > MAX_TRANSCRIPT_BYTES:
        raise TranscriptTooLargeError(_TOO_LARGE)
    return transcript
