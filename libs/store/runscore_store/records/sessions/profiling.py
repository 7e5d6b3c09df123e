"""Rewrites the profiles of stored sessions that have gone quiet, or whose profile is missing or out of date."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from runscore_contracts.dimensions import write_trait
from runscore_contracts.limits import MIB
from runscore_domain import repeats
from runscore_domain.failures import NEVER_ENDED, FailureSignature
from runscore_domain.new_events import NewEvent, apply_org_prices
from runscore_domain.profiles import Profile
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection, Database, Pace
from runscore_store.database.scope import Scope
from runscore_store.records import failure_groups
from runscore_store.records.evaluations import copies
from runscore_store.records.events import parts
from runscore_store.records.facets.names import record_facet_names, session_facet_names
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.records.sessions import examining
from runscore_store.tables.sessions import NO_PROFILE, SET_ASIDE, UNEXAMINED

_QUIET_AFTER_SECS = 1800
SESSIONS_AT_ONCE = 200
_BYTES_AT_ONCE = 16 * MIB
_REQUESTS_TO_READ = 3

_REWRITTEN = (*Profile.__struct_fields__, "input_tokens", "output_tokens", "cached_input_tokens")
_COLUMNS = ", ".join(_REWRITTEN)
_REWRITE = f"""
UPDATE sessions s SET ({_COLUMNS}) = (SELECT {_COLUMNS} FROM (SELECT new.*) AS given)
FROM json_populate_recordset(NULL::sessions, $3::text::json) AS new
WHERE s.org_id = $1 AND s.session_id = ANY($2) AND s.session_id = new.session_id
"""
_LOCK = """
SELECT to_json(s)::text FROM (
    SELECT * FROM sessions WHERE org_id = $1 AND session_id = ANY($2) OFFSET 0 FOR NO KEY UPDATE SKIP LOCKED
) AS s WHERE {}
"""
_DUE_IN_EACH_ORG = (
    "SELECT o.id, array(SELECT session_id FROM sessions s WHERE org_id = o.id AND {} LIMIT $1) FROM orgs o"
)
# A run is over once an evaluator would score it for its quiet.
_IS_QUIET = f"""
{UNEXAMINED} AND arrived_at <= runscore_now() - make_interval(secs => least({_QUIET_AFTER_SECS}, (
    SELECT min(inactivity_timeout_secs) FROM evaluators WHERE org_id = {{}} AND inactivity_timeout_secs > 0
)))"""
_SET_ASIDE = "UPDATE sessions SET set_aside_at = runscore_now() WHERE org_id = $1 AND session_id = $2"
_COUNT_SET_ASIDE = f"SELECT org_id, count(*), min(session_id) FROM sessions WHERE {SET_ASIDE} GROUP BY 1"
_TAKE_BACK = """
UPDATE sessions SET set_aside_at = NULL WHERE (session_id, org_id) IN (
    SELECT session_id, org_id FROM sessions WHERE set_aside_at < runscore_now() - interval '1 hour'
    LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED
)
"""
# The scheduler looks again, because an evaluator's filters may ask for a failure that has just been found. Sessions
# from before that evaluator was on are history, and stay so.
_LOOK_AGAIN = """
INSERT INTO session_changes (org_id, session_id, count_before, end_number)
SELECT $1, session_id, event_count, 0 FROM sessions s WHERE org_id = $1 AND session_id = ANY($2) AND EXISTS (
    SELECT FROM evaluators WHERE org_id = $1 AND filters -> 'failure' IS NOT NULL AND on_since <= s.arrived_at
) ON CONFLICT DO NOTHING
"""
# Only the first few requests are read: requests are most of the bytes, and only those can hold the goal.
_IN_PORTIONS = f"""
SELECT array_agg(id) FROM (
    SELECT id, sum(octet_length(payload)) OVER (ORDER BY session_id, number) / {_BYTES_AT_ONCE} AS portion FROM (
        SELECT *, row_number() OVER (PARTITION BY session_id, event_type ORDER BY ts, number) AS place
        FROM events WHERE org_id = $1 AND session_id = ANY($2)
    ) AS placed WHERE event_type <> 'model_request' OR place <= {_REQUESTS_TO_READ}
) AS sized GROUP BY portion ORDER BY portion
"""
_PORTION = (
    "SELECT session_id, number, convert_to(payload, 'UTF8') FROM events WHERE id = ANY($1) ORDER BY 1, 2"
)
_REQUESTS = """
SELECT session_id, array_agg(DISTINCT model) FROM events
WHERE org_id = $1 AND session_id = ANY($2) AND event_type = 'model_request' AND model IS NOT NULL GROUP BY 1
"""

_READ_AGAIN = """
WITH batch AS (
    SELECT session_id FROM sessions WHERE org_id = $1 AND traits && $2::text[] AND session_id > $3
    ORDER BY session_id LIMIT 2000 FOR NO KEY UPDATE
), marked AS (UPDATE sessions SET has_profile = false WHERE org_id = $1 AND session_id IN (SELECT * FROM batch))
SELECT max(session_id) FROM batch
"""

_decode = msgspec.json.Decoder(SessionFacts).decode


class SetAsideSessions(NamedTuple):
    org_id: int
    sessions: int
    example_id: str


async def find_quiet_session_ids(database: Database) -> dict[Scope, list[str]]:
    """Returns a batch for each organisation that has quiet sessions to examine."""
    return await _find_batch_by_org(database, _IS_QUIET.format("o.id"))


async def find_unprofiled_session_ids(database: Database) -> dict[Scope, list[str]]:
    """Returns for each organisation a batch of its newest sessions that have no profile."""
    return await _find_batch_by_org(database, f"{NO_PROFILE} ORDER BY started_at DESC")


async def _find_batch_by_org(database: Database, condition: str) -> dict[Scope, list[str]]:
    rows = await database.fetch(_DUE_IN_EACH_ORG.format(condition), SESSIONS_AT_ONCE)
    return {Scope(org_id): session_ids for org_id, session_ids in rows if session_ids}


async def _lock_sessions_still_due(
    connection: Connection, org_id: int, session_ids: list[str], condition: str
) -> list[SessionFacts]:
    return [_decode(row) for (row,) in await connection.fetch(_LOCK.format(condition), org_id, session_ids)]


async def set_session_aside(database: Database, scope: Scope, session_id: str) -> None:
    await database.execute(_SET_ASIDE, scope.org_id, session_id)


async def load_set_aside_sessions(database: Database) -> list[SetAsideSessions]:
    return [SetAsideSessions(*row) for row in await database.fetch(_COUNT_SET_ASIDE)]


async def take_back_set_aside_sessions(database: Database) -> None:
    """Makes sessions that were set aside an hour ago due again."""
    await database.execute(_TAKE_BACK, SESSIONS_AT_ONCE)


async def _save_profiles(
    connection: Connection, org_id: int, sessions: list[SessionFacts], faults: list[FailureSignature]
) -> None:
    ids = [one.session_id for one in sessions]
    await connection.execute(_REWRITE, org_id, ids, msgspec.json.encode(sessions).decode())
    await record_facet_names(connection, org_id, session_facet_names(sessions))
    await failure_groups.record_failure_groups(connection, org_id, sessions, faults)


async def examine_quiet_sessions(database: Database, scope: Scope, session_ids: list[str]) -> int:
    """Returns how many it examined. A session that is locked, or no longer quiet, is passed over."""
    org_id = scope.org_id
    async with database.transaction() as connection:
        sessions = await _lock_sessions_still_due(connection, org_id, session_ids, _IS_QUIET.format("$1"))
        calls = await examining.load_calls_by_session(connection, org_id, sessions)
        faults = []
        for one in sessions:
            faults += examining.update_failure_patterns(one, calls[one.session_id], is_quiet=True)
        await connection.execute(_LOOK_AGAIN, org_id, [one.session_id for one in sessions])
        await _save_profiles(connection, org_id, sessions, faults)
    return len(sessions)


async def mark_sessions_for_repricing(database: Database, scope: Scope, models: Sequence[str]) -> None:
    """Marks the sessions that called these models, so that `profile_sessions` prices them again."""
    traits, after = [write_trait("model", model) for model in models], ""
    while traits and after is not None:
        after = await database.fetchval(_READ_AGAIN, scope.org_id, traits, after, pace=Pace.SLOW)


async def profile_sessions(
    database: Database, parse: Callable[[bytes], NewEvent], scope: Scope, session_ids: list[str]
) -> int:
    """Makes the sessions' profiles from their events, and returns how many. A locked session is passed over."""
    org_id = scope.org_id
    async with database.transaction(Pace.SLOW, scope) as connection:
        await connection.execute("SET LOCAL enable_seqscan = off")
        sessions = await _lock_sessions_still_due(connection, org_id, session_ids, NO_PROFILE)
        before = {one.session_id: copies.copied_column_values(one) for one in sessions}
        earlier_failures = [one.failures for one in sessions]
        faults = await _rebuild_profiles(connection, org_id, sessions, parse)
        await _save_profiles(connection, org_id, sessions, faults)
        moves = {
            move
            for one, earlier in zip(sessions, earlier_failures, strict=True)
            for move in one.moves_from(earlier)
        }
        await failure_groups.hand_on_states(connection, org_id, moves)
        after = {one.session_id: copies.copied_column_values(one) for one in sessions}
        moved = [session_id for session_id in before if after[session_id] != before[session_id]]
        await copies.refresh_copied_columns(connection, org_id, moved)
    return len(sessions)


async def _rebuild_profiles(
    connection: Connection, org_id: int, sessions: list[SessionFacts], parse: Callable[[bytes], NewEvent]
) -> list[FailureSignature]:
    ids = [one.session_id for one in sessions]
    fresh = {name: SessionFacts(name) for name in ids}
    calls = {name: examining.SessionCalls([], {}) for name in ids}
    faults: set[FailureSignature] = set()
    prices = (await load_ingest_policy(connection, org_id)).prices

    def add_payloads_to_session(session_id: str, payloads: list[tuple[int, bytes]]) -> None:
        numbers, events = [number for number, _ in payloads], [parse(text) for _, text in payloads]
        apply_org_prices(events, prices)
        fresh[session_id].add_events(events, numbers)
        calls[session_id].add_events(events, numbers)
        faults.update(event.fault for event in events if event.fault)

    for (portion,) in await connection.fetch(_IN_PORTIONS, org_id, ids):
        for session_id, rows in groupby(await connection.fetch(_PORTION, portion), lambda row: row[0]):
            stored = [(number, text) for _, number, text in rows]
            texts = [text for _, text in stored]
            if shared := await parts.load_parts_used_by(connection, org_id, session_id, texts):
                stored = [(number, repeats.with_gaps_filled(text, shared)) for number, text in stored]
            await asyncio.to_thread(add_payloads_to_session, session_id, stored)
    for session_id, models in await connection.fetch(_REQUESTS, org_id, ids):
        for model in models:
            fresh[session_id].add_model(model)

    for one in sessions:
        was_quiet = NEVER_ENDED.id in one.failures
        for name in _REWRITTEN:
            setattr(one, name, getattr(fresh[one.session_id], name))
        # A session that has not ended is examined again once it is quiet.
        faults.update(examining.update_failure_patterns(one, calls[one.session_id], is_quiet=was_quiet))
        one.is_examined = was_quiet or one.ended_at is not None
    return list(faults)
