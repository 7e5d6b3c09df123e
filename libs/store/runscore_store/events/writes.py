"""Stores a batch of events."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from operator import attrgetter

import msgspec

from runscore_domain.session_facts import NewEvent, SessionState
from runscore_store.database import Connection
from runscore_store.events.committed import ANNOUNCE_WRITER
from runscore_store.facets import names as facets
from runscore_store.facets.names import Facet
from runscore_store.tables import EventRow

# `WHERE false` locks the sessions that exist without rewriting them.
_LOCK = """
INSERT INTO sessions (session_id) SELECT unnest($1::text[])
ON CONFLICT (session_id) DO UPDATE SET watched = true WHERE false
"""

_READ = f"""
SELECT to_json(s)::text AS state,
       EXISTS (SELECT FROM jobs j WHERE j.session_id = s.session_id) AS in_flight,
       EXISTS (SELECT FROM evaluator WHERE endpoint IS NULL) AS evaluator_unset,
       (SELECT {ANNOUNCE_WRITER})::text
FROM sessions s WHERE session_id = ANY($1)
"""

_STORED = """
SELECT replace(fingerprint::text, '-', '')
FROM unnest($1::text[], $2::timestamptz[], $3::uuid[]) AS sent (session_id, ts, fingerprint),
     LATERAL (SELECT FROM events e WHERE (e.session_id, e.ts, e.fingerprint)
              = (sent.session_id, sent.ts, sent.fingerprint) LIMIT 1) AS stored
"""

_FOLDED = [name for name in SessionState.__struct_fields__ if name != "session_id"]
_WRITE = f"""
UPDATE sessions s
SET ({", ".join(_FOLDED)}) = ({", ".join(f"new.{name}" for name in _FOLDED)}),
    arrived_at = clock_timestamp()
FROM json_populate_recordset(NULL::sessions, $2::text::json) AS new
WHERE s.session_id = ANY($1) AND s.session_id = new.session_id
"""

_RELABEL_EVALUATIONS = """
UPDATE evaluations e
SET (agent_id, environment, release, started_at) = (s.agent_id, s.environment, s.release, s.started_at)
FROM sessions s
WHERE s.session_id = ANY($1) AND e.session_id = s.session_id
  AND (e.agent_id, e.environment, e.release, e.started_at)
      IS DISTINCT FROM (s.agent_id, s.environment, s.release, s.started_at)
"""

TraceFor = Callable[[int], list[str | None]]
"""Gives a `traceparent` for each of so many sessions that one batch has ended."""

_COLUMNS = [name for name in EventRow.model_fields if name not in ("id", "number")]
_FACETS = [facet for facet in Facet if facet in _COLUMNS]
_column_values = attrgetter(*_COLUMNS)
_facet_values = attrgetter(*_FACETS)
_decode_state = msgspec.json.Decoder(SessionState).decode


async def append(
    connection: Connection, events: Sequence[NewEvent], *, evaluator_set: bool, trace_for: TraceFor
) -> list[str]:
    """Store the events that are new, and return the sessions that they have ended.

    The connection must be in a transaction. Without `evaluator_set` the scheduler's word counts, so ingest
    need not be told of the evaluator.
    """
    session_ids = sorted({event.session_id for event in events})
    await connection.execute(_LOCK, session_ids)
    rows = await connection.fetch(_READ, session_ids)
    evaluator_set = evaluator_set or not rows[0]["evaluator_unset"]
    states = {state.session_id: state for state in (_decode_state(row["state"]) for row in rows)}
    in_flight = {name for name, row in zip(states, rows, strict=True) if row["in_flight"]}

    new = await _not_yet_stored(connection, events, states)
    if not new:
        return []
    numbers = {name: count(state.event_count + 1) for name, state in states.items()}
    await connection.copy_records_to_table(
        "events",
        columns=["number", *_COLUMNS],
        records=((next(numbers[event.session_id]), *_column_values(event)) for event in new),
    )

    by_session: defaultdict[str, list[NewEvent]] = defaultdict(list)
    for event in new:
        by_session[event.session_id].append(event)
    changed = [states[name] for name in by_session]
    not_waiting = [state for state in changed if not state.end_waiting]
    for state in changed:
        state.add(
            by_session[state.session_id],
            in_flight=state.session_id in in_flight,
            evaluator_set=evaluator_set,
        )
    ended = [state for state in not_waiting if state.end_waiting]
    for state in not_waiting:
        state.traceparent = None
    # A session that is alone in its batch keeps the request's trace for when it goes idle.
    traced = not_waiting if len(changed) == 1 else ended
    for state, traceparent in zip(traced, trace_for(len(traced)), strict=True):
        state.traceparent = traceparent
    await connection.execute(_WRITE, list(by_session), msgspec.json.encode(changed).decode())
    if evaluated := [state.session_id for state in changed if state.seen_count]:
        await connection.execute(_RELABEL_EVALUATIONS, evaluated)

    names = [pair for row in set(map(_facet_values, new)) for pair in zip(_FACETS, row, strict=True)]
    names += [(Facet.SESSION_AGENT, state.agent_id) for state in changed]
    await facets.note(connection, names + [(Facet.RELEASE, state.release) for state in changed])
    return [state.session_id for state in ended]


async def _not_yet_stored(
    connection: Connection, events: Sequence[NewEvent], states: dict[str, SessionState]
) -> Sequence[NewEvent]:
    keys = [(e.session_id, e.ts, e.fingerprint) for e in events if states[e.session_id].event_count]
    if not keys:
        return events
    stored = {row[0] for row in await connection.fetch(_STORED, *zip(*keys, strict=True))}
    return [event for event in events if event.fingerprint not in stored]
