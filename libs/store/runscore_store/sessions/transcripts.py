"""Builds the evaluator's request, which is also the export."""

import json
from datetime import datetime
from typing import NamedTuple

from runscore_contracts.evaluator import SCHEMA_VERSION
from runscore_contracts.limits import MAX_TRANSCRIPT_BYTES, describe_size
from runscore_contracts.times import format_time
from runscore_store.database import Database
from runscore_store.jobs.queueing import UnknownSessionError


class TranscriptHead(NamedTuple):
    """A session at one moment. Its transcript is the events numbered up to `event_count`."""

    session_id: str
    agent_id: str
    environment: str
    started_at: datetime
    ended_at: datetime | None
    event_count: int
    payload_bytes: int


class TranscriptTooLargeError(Exception):
    def __init__(self) -> None:
        super().__init__(f"the transcript is over the limit of {describe_size(MAX_TRANSCRIPT_BYTES)}")


HEAD_COLUMNS = ", ".join(f"s.{name}" for name in TranscriptHead._fields)

# Postgres splices the stored text: no payload is parsed, and a long session does not hold up the event loop.
_EVENTS = """
SELECT convert_to(coalesce(string_agg(
    '{"id":' || id || ',"ts":"' || to_char(ts AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
    || '","event_type":' || to_json(event_type)::text || ',"payload":' || payload || '}',
    ',' ORDER BY ts, number
), ''), 'UTF8')
FROM events WHERE session_id = $1 AND number <= $2
"""


async def current_head(database: Database, session_id: str) -> TranscriptHead:
    async with database.connection() as connection:
        row = await connection.fetchrow(
            f"SELECT {HEAD_COLUMNS} FROM sessions s WHERE session_id = $1", session_id
        )
    if row is None:
        raise UnknownSessionError
    return TranscriptHead(*row)


async def build(database: Database, head: TranscriptHead) -> bytes:
    if head.payload_bytes > MAX_TRANSCRIPT_BYTES:
        raise TranscriptTooLargeError
    async with database.connection() as connection:
        events: bytes = await connection.fetchval(_EVENTS, head.session_id, head.event_count)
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
        raise TranscriptTooLargeError
    return transcript
