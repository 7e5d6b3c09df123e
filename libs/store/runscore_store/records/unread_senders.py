"""Counts, for each sender, the spans that made no session."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from runscore_contracts.status import UnreadSender
from runscore_domain.attribute_names import sample_attribute_names
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope

MOST_SENDERS = 20


class Sender(NamedTuple):
    service_name: str
    scope_name: str


class UnreadSpans(NamedTuple):
    sender: Sender
    spans: int
    """This is negative for spans that were counted and have made a session after all."""
    attribute_names: list[str]
    looks_like_an_agent: bool


_IS_RECENT = "last_seen_at > runscore_now() - interval '1 day'"
_COLUMNS = (
    "service_name, scope_name, spans, attribute_names, looks_like_an_agent, first_seen_at, last_seen_at"
)
_FIRST_SENDERS = f"""
FROM unread_senders WHERE org_id = $1 AND spans > 0 AND {_IS_RECENT}
ORDER BY looks_like_an_agent DESC, last_seen_at DESC, service_name, scope_name LIMIT {MOST_SENDERS}
"""
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('runscore.unread_senders'), $1)"
_STORED_NAMES = "SELECT service_name, scope_name, attribute_names FROM unread_senders WHERE org_id = $1"
_ADD = """
INSERT INTO unread_senders AS s (org_id, service_name, scope_name, spans, attribute_names, looks_like_an_agent)
SELECT $1, sender ->> 0, sender ->> 1, spans, attribute_names, looks_like_an_agent
FROM json_to_recordset($2::text::json) AS (sender json, spans bigint, attribute_names text[], looks_like_an_agent bool)
ON CONFLICT (org_id, service_name, scope_name) DO UPDATE SET
    spans = s.spans + excluded.spans,
    attribute_names = excluded.attribute_names,
    looks_like_an_agent = s.looks_like_an_agent OR excluded.looks_like_an_agent,
    last_seen_at = CASE WHEN excluded.spans > 0 THEN excluded.last_seen_at ELSE s.last_seen_at END
"""
_DROP_THE_REST = f"""
DELETE FROM unread_senders
WHERE org_id = $1 AND (service_name, scope_name) NOT IN (SELECT service_name, scope_name {_FIRST_SENDERS})
"""
_DROP_OLD = f"""
DELETE FROM unread_senders WHERE ctid = ANY(array(
    SELECT ctid FROM unread_senders WHERE NOT {_IS_RECENT} FOR UPDATE SKIP LOCKED
))
"""
_DROP_NAMING = """
DELETE FROM unread_senders WHERE org_id = $1 AND EXISTS (
    SELECT FROM unnest($2::text[]) AS part, unnest(attribute_names || ARRAY[service_name, scope_name]) AS name
    WHERE strpos(name, part) > 0
)
"""


async def add_unread_spans(connection: Connection, scope: Scope, changes: Iterable[UnreadSpans]) -> None:
    """Call this last in a transaction, because it takes a lock for the whole organisation."""
    totals: dict[Sender, UnreadSpans] = {}
    for change in changes:
        total = totals.get(change.sender) or UnreadSpans(change.sender, 0, [], False)
        total.attribute_names.extend(change.attribute_names)
        totals[change.sender] = total._replace(
            spans=total.spans + change.spans,
            looks_like_an_agent=total.looks_like_an_agent or change.looks_like_an_agent,
        )
    if not totals:
        return
    await connection.execute(_TAKE_TURN, scope.org_id)
    stored = {
        Sender(*sender): names for *sender, names in await connection.fetch(_STORED_NAMES, scope.org_id)
    }
    rows = [
        total._asdict()
        | {"attribute_names": sample_attribute_names({*total.attribute_names, *stored.get(sender, ())})}
        for sender, total in totals.items()
    ]
    await connection.execute(_ADD, scope.org_id, msgspec.json.encode(rows).decode())
    await connection.execute(_DROP_THE_REST, scope.org_id)


async def list_unread_senders(database: Database, scope: Scope) -> list[UnreadSender]:
    """Senders that look like agents come first, and then the latest."""
    rows = await database.fetch(f"SELECT {_COLUMNS} {_FIRST_SENDERS}", scope.org_id)
    return [UnreadSender(**row) for row in rows]


async def drop_old_senders(database: Database) -> None:
    await database.execute(_DROP_OLD)


async def drop_senders_naming(connection: Connection, org_id: int, texts: list[str]) -> None:
    await connection.execute(_TAKE_TURN, org_id)
    await connection.execute(_DROP_NAMING, org_id, texts)
