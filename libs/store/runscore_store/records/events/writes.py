"""Stores a batch of events, and what they change in their sessions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import msgspec

from runscore_domain import facets
from runscore_domain.failures import FailureSignature
from runscore_domain.new_events import NewEvent
from runscore_domain.session_facts import SessionFacts
from runscore_store.database.connections import Connection
from runscore_store.database.scope import Scope
from runscore_store.records.evaluations import copies
from runscore_store.records.events import parts
from runscore_store.records.events.committed import ANNOUNCE_WRITER
from runscore_store.records.facets.names import FacetName, record_facet_names, session_facet_names
from runscore_store.records.failure_groups import record_failure_groups
from runscore_store.records.orgs.reads import IngestPolicy
from runscore_store.records.sessions import examining, roster
from runscore_store.tables.events import EventRow

_FACTS = SessionFacts.__struct_fields__
_EVENT_COLUMNS = [name for name in EventRow.model_fields if name not in ("id", "org_id", "number")]
# These limits keep every statement short, and the Python between two statements too. Other requests then run
# meanwhile, and an unresponsive Postgres is noticed as soon for a large batch.
_EVENTS_A_STATEMENT = 2000
_SESSIONS_A_STATEMENT = 250


# A new session is written once, with its facts. `WHERE false` locks one that exists without rewriting it.
_INSERT_OR_LOCK = f"""
WITH made AS (
    INSERT INTO sessions (org_id, {", ".join(_FACTS)})
    SELECT $1, {", ".join(_FACTS)} FROM json_populate_recordset(NULL::sessions, $2::text::json) ORDER BY session_id
    ON CONFLICT (org_id, session_id) DO UPDATE SET arrived_at = excluded.arrived_at WHERE false
    RETURNING session_id
)
SELECT array(SELECT session_id FROM made), {ANNOUNCE_WRITER}::text
"""

_READ = """
SELECT array(SELECT to_json(s)::text FROM sessions s WHERE org_id = $1 AND session_id = ANY($2)), array(
    SELECT replace(fingerprint::text, '-', '')
    FROM unnest($3::text[], $4::timestamptz[], $5::uuid[]) AS sent (session_id, ts, fingerprint),
         LATERAL (SELECT FROM events e WHERE (e.org_id, e.session_id, e.ts, e.fingerprint)
                  = ($1, sent.session_id, sent.ts, sent.fingerprint) LIMIT 1) AS stored
)
"""

_UPDATED = [name for name in _FACTS if name != "session_id"]
# An end that is waiting keeps its trace. `$6` is true for history, which leaves a waiting change as it is.
_NOTE_CHANGES = """
INSERT INTO session_changes AS c (org_id, session_id, count_before, end_number, traceparent)
SELECT $1, * FROM unnest($2::text[], $3::int[], $4::int[], $5::text[])
ON CONFLICT (org_id, session_id) DO UPDATE SET
    end_number = excluded.end_number,
    traceparent = CASE WHEN c.end_number > c.count_before THEN c.traceparent ELSE excluded.traceparent END
WHERE NOT $6
"""
# This statement runs only when sessions change. With nothing to update, Postgres would plan it afresh each time.
_UPDATE_AND_NOTE_CHANGES = f"""
WITH updated AS (
    UPDATE sessions s SET ({", ".join(_UPDATED)}) = (new.{", new.".join(_UPDATED)}),
        arrived_at = CASE WHEN $6 THEN s.arrived_at ELSE runscore_now() END
    FROM json_populate_recordset(NULL::sessions, $8::text::json) AS new
    WHERE s.org_id = $1 AND s.session_id = ANY($7) AND s.session_id = new.session_id
)
{_NOTE_CHANGES}
"""

TraceFor = Callable[[int], list[str | None]]
"""This function returns a `traceparent` for each of the given number of sessions in one batch."""

_column_values = attrgetter(*_EVENT_COLUMNS)
_facet_values = attrgetter(*facets.EVENT_FACETS)
_decode_facts = msgspec.json.Decoder(SessionFacts).decode


class AppendOutcome(NamedTuple):
    ended_ids: list[str]
    """These sessions got a live end."""
    skipped_ids: set[str]
    """An import stored nothing in these sessions, because they came another way."""


class _SessionChange(NamedTuple):
    facts: SessionFacts
    count_before: int
    end_number: int
    is_moved: bool
    """This is true if the values that the session's evaluations copy have changed."""
    events: Sequence[NewEvent]
    faults: list[FailureSignature]

    @classmethod
    def from_new_events(
        cls, facts: SessionFacts, events: Sequence[NewEvent], *, is_history: bool
    ) -> "_SessionChange":
        count_before = facts.event_count
        copied = copies.copied_column_values(facts) if count_before else None
        end_number = facts.add_events(events)
        facts.history_tail = facts.history_tail + len(events) if is_history else 0
        is_moved = count_before > 0 and copied != copies.copied_column_values(facts)
        faults = [event.fault for event in events if event.fault]
        return cls(facts, count_before, 0 if is_history else end_number, is_moved, events, faults)

    @property
    def ends_session(self) -> bool:
        return self.end_number > self.count_before

    @property
    def is_to_be_examined(self) -> bool:
        """A session is examined when it ends or gets calls from before its end. Any other waits until it is quiet."""
        end = self.facts.ended_at
        return end is not None and not self.facts.is_examined and any(one.ts <= end for one in self.events)

    def add_failure_patterns(self, stored: examining.SessionCalls) -> None:
        stored.add_events(self.events, count(self.count_before + 1))
        self.faults.extend(examining.update_failure_patterns(self.facts, stored))


async def append_events(
    connection: Connection, scope: Scope, rules: IngestPolicy, events: Sequence[NewEvent], trace_for: TraceFor
) -> AppendOutcome:
    """Stores the new events. Call this in a transaction."""
    ended, skipped, used, failing = [], set[str](), set[FacetName](), []
    for group in _groups_in_lock_order(events):
        new, changes, its_skipped = await _append_event_group(
            connection, scope.org_id, rules, group, trace_for
        )
        skipped |= its_skipped
        ended += [name for name, change in changes.items() if change.ends_session]
        used.update(_event_facet_names(new))
        used.update(session_facet_names([change.facts for change in changes.values()]))
        failing += [change for change in changes.values() if change.facts.failures]
    await record_facet_names(connection, scope.org_id, used)
    faults = (fault for change in failing for fault in change.faults)
    await record_failure_groups(connection, scope.org_id, [change.facts for change in failing], faults)
    return AppendOutcome(ended, skipped)


def _groups_in_lock_order(events: Sequence[NewEvent]) -> list[list[NewEvent]]:
    """A group has whole sessions, and its events in the order in which they were sent."""
    group_by_session: dict[str, list[NewEvent]] = {}
    groups: list[list[NewEvent]] = []
    sessions_in_group = events_in_group = 0
    for session_id, size in sorted(Counter(event.session_id for event in events).items()):
        if not groups or sessions_in_group == _SESSIONS_A_STATEMENT or events_in_group >= _EVENTS_A_STATEMENT:
            groups.append([])
            sessions_in_group = events_in_group = 0
        group_by_session[session_id] = groups[-1]
        sessions_in_group += 1
        events_in_group += size
    for event in events:
        group_by_session[event.session_id].append(event)
    return groups


async def _append_event_group(
    connection: Connection, org_id: int, rules: IngestPolicy, events: list[NewEvent], trace_for: TraceFor
) -> tuple[list[NewEvent], dict[str, _SessionChange], set[str]]:
    """Returns the events that were new, what they changed, and the ids of the sessions that an import skips."""
    changes = {
        name: _SessionChange.from_new_events(
            SessionFacts(name, is_imported=rules.is_import), its, is_history=rules.is_history
        )
        for name, its in _events_by_session(events).items()
    }
    for change in changes.values():
        if change.is_to_be_examined:
            change.add_failure_patterns(examining.SessionCalls([], {}))
    made = await connection.fetchval(_INSERT_OR_LOCK, org_id, _session_facts_as_json(changes))

    new_sessions = {name: changes[name] for name in made}
    updated: dict[str, _SessionChange] = {}
    existing = changes.keys() - new_sessions.keys()
    if skipped := await _find_ids_not_imported(connection, org_id, existing) if rules.is_import else set():
        events = [event for event in events if event.session_id not in skipped]
    if existing := existing - skipped:
        events, updated = await _add_to_existing_sessions(
            connection, org_id, events, existing, is_history=rules.is_history
        )
    changes = new_sessions | updated
    if not changes:
        return [], {}, skipped

    await parts.store_repeated_parts(connection, org_id, events)
    numbers = {name: count(change.count_before + 1) for name, change in changes.items()}
    for start in range(0, len(events), _EVENTS_A_STATEMENT):
        some = events[start : start + _EVENTS_A_STATEMENT]
        await connection.copy_records_to_table(
            "events",
            columns=["org_id", "number", *_EVENT_COLUMNS],
            records=((org_id, next(numbers[event.session_id]), *_column_values(event)) for event in some),
        )

    # A session that is alone in its batch keeps the request's trace for when it goes idle.
    traced = [name for name, change in changes.items() if change.ends_session or len(changes) == 1]
    traceparents = dict(zip(traced, trace_for(len(traced)), strict=True))
    outbox = [
        (name, one.count_before, one.end_number, traceparents.get(name)) for name, one in changes.items()
    ]
    noted = org_id, *zip(*outbox, strict=True), rules.is_history
    if updated:
        facts = _session_facts_as_json(updated)
        await connection.execute(_UPDATE_AND_NOTE_CHANGES, *noted, list(updated), facts)
    else:
        await connection.execute(_NOTE_CHANGES, *noted)
    moved = [name for name, change in updated.items() if change.is_moved]
    await copies.refresh_copied_columns(connection, org_id, moved)
    return events, changes, skipped


async def _find_ids_not_imported(connection: Connection, org_id: int, session_ids: set[str]) -> set[str]:
    query = "SELECT session_id FROM sessions WHERE org_id = $1 AND session_id = ANY($2) AND NOT is_imported"
    return {session_id for (session_id,) in await connection.fetch(query, org_id, list(session_ids))}


def _events_by_session(events: Sequence[NewEvent]) -> dict[str, list[NewEvent]]:
    grouped: defaultdict[str, list[NewEvent]] = defaultdict(list)
    for event in events:
        grouped[event.session_id].append(event)
    return grouped


def _session_facts_as_json(changes: dict[str, _SessionChange]) -> str:
    return msgspec.json.encode([change.facts for change in changes.values()]).decode()


async def _add_to_existing_sessions(
    connection: Connection, org_id: int, events: Sequence[NewEvent], existing: set[str], *, is_history: bool
) -> tuple[list[NewEvent], dict[str, _SessionChange]]:
    """Returns the events that are not stored yet, and what they change in these sessions, which are locked."""
    keys = [
        (event.session_id, event.ts, event.fingerprint) for event in events if event.session_id in existing
    ]
    ((sessions, fingerprints),) = await connection.fetch(
        _READ, org_id, list(existing), *zip(*keys, strict=True)
    )
    stored = set(fingerprints)
    new = [event for event in events if event.fingerprint not in stored]
    by_session = _events_by_session(new)
    changes = {}
    for facts in map(_decode_facts, sessions):
        if its_events := by_session.get(facts.session_id):
            if is_apart := roster.needs_agent_rows(facts):
                await roster.load_agents_into_facts(connection, org_id, facts, its_events)
            changes[facts.session_id] = _SessionChange.from_new_events(
                facts, its_events, is_history=is_history
            )
            if is_apart:
                await roster.move_agents_to_rows(connection, org_id, facts)
    ended = [change for change in changes.values() if change.is_to_be_examined]
    calls = await examining.load_calls_by_session(connection, org_id, [change.facts for change in ended])
    for change in ended:
        change.add_failure_patterns(calls[change.facts.session_id])
    return new, changes


def _event_facet_names(events: Sequence[NewEvent]) -> list[FacetName]:
    distinct = set(map(_facet_values, events))
    return [pair for values in distinct for pair in zip(facets.EVENT_FACETS, values, strict=True)]
