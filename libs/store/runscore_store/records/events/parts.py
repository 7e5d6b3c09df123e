"""Stores what model requests repeat once for each session. `runscore_domain.repeats` describes the format."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from asyncpg import Range
from sqlalchemy import text
from sqlalchemy.orm.attributes import set_committed_value
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_domain import repeats
from runscore_domain.errors import UnknownSessionError
from runscore_domain.new_events import NewEvent
from runscore_store.database.connections import Connection
from runscore_store.tables.events import EventRow

_STORED = """
SELECT session_id, number, digest FROM unnest($2::text[], $3::bytea[]) AS sent (session_id, digest),
     LATERAL (SELECT number FROM parts p WHERE (p.session_id, p.org_id, p.digest) = (sent.session_id, $1, sent.digest)
              LIMIT 1) AS stored
UNION ALL
SELECT id, (SELECT coalesce(max(number), 0) FROM parts WHERE session_id = id AND org_id = $1), NULL
FROM unnest($4::text[]) AS id
"""

_USED_BY = """
SELECT p.session_id, p.number, convert_to(p.text, 'UTF8') FROM (
    SELECT session_id, org_id, range_agg(part_numbers) AS numbers FROM events
    WHERE id = ANY(:ids) AND part_numbers IS NOT NULL GROUP BY 1, 2
) AS used JOIN parts p USING (session_id, org_id)
WHERE p.number >= lower(used.numbers) AND p.number < upper(used.numbers) AND p.number <@ used.numbers
"""
_PARTS_BY_NUMBER = """
SELECT number, convert_to(text, 'UTF8') FROM parts WHERE session_id = $2 AND org_id = $1 AND number = ANY($3)
"""


async def store_repeated_parts(connection: Connection, org_id: int, events: Sequence[NewEvent]) -> None:
    """Stores the parts that are new, and leaves gaps for all of them in the payloads. The sessions must be locked."""
    requests = [event for event in events if event.repeated]
    if not requests:
        return
    texts = {
        (event.session_id, digest): part
        for event in requests
        for repeated in event.repeated
        for part, digest in zip(repeated.parts, repeated.digests, strict=True)
    }
    session_ids = list({event.session_id for event in requests})
    numbers, highest = {}, {}
    stored = await connection.fetch(_STORED, org_id, *zip(*texts, strict=True), session_ids)
    for session_id, number, digest in stored:
        if digest is None:
            highest[session_id] = number
        else:
            numbers[session_id, digest] = number

    new = []
    for (session_id, digest), part in texts.items():
        if (session_id, digest) not in numbers:
            numbers[session_id, digest] = highest[session_id] = highest[session_id] + 1
            new.append((org_id, session_id, highest[session_id], digest, part.decode()))
    if new:
        columns = ["org_id", "session_id", "number", "digest", "text"]
        await connection.copy_records_to_table("parts", columns=columns, records=new)

    for event in requests:
        numbered = [
            (repeated, [numbers[event.session_id, digest] for digest in repeated.digests])
            for repeated in event.repeated
        ]
        used = sorted({number for _, its_numbers in numbered for number in its_numbers})
        event.payload = repeats.payload_with_gaps(event.payload.encode(), numbered).decode()
        event.part_numbers = [Range(first, last + 1) for first, last in repeats.consecutive_ranges(used)]
        event.whole_size = event.size


async def load_parts_used_by(
    connection: Connection, org_id: int, session_id: str, payloads: Iterable[bytes], known: Iterable[int] = ()
) -> dict[int, bytes]:
    """Leaves out the `known` numbers. Raises if the session has been deleted since its payloads were read."""
    numbers = repeats.part_numbers_used(b"".join(payloads)).difference(known)
    rows = await connection.fetch(_PARTS_BY_NUMBER, org_id, session_id, list(numbers)) if numbers else []
    if len(rows) < len(numbers):
        raise UnknownSessionError
    return {number: part for number, part in rows}  # noqa: C416


async def restore_whole_payloads(session: AsyncSession, rows: Sequence[EventRow]) -> None:
    with_gaps = [row for row in rows if row.whole_size is not None]
    if not with_gaps:
        return
    connection = await session.connection()
    found = await connection.execute(text(_USED_BY), {"ids": [row.id for row in with_gaps]})
    parts: defaultdict[str, dict[int, bytes]] = defaultdict(dict)
    for session_id, number, part in found:
        parts[session_id][number] = part

    def fill_gaps_in_rows() -> None:
        for row in with_gaps:
            whole = repeats.with_gaps_filled(row.payload.encode(), parts[row.session_id])
            set_committed_value(row, "payload", whole.decode())

    await asyncio.to_thread(fill_gaps_in_rows)
