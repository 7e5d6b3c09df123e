"""Finds the session of a label that names a trace, when the label comes or else when the trace does."""

from collections.abc import Collection, Mapping

from runscore_contracts.labels import NewLabel
from runscore_store.database.connections import Connection

# Ingest shares this lock, and a request with such labels holds it alone. So one of them sees the other's rows.
_LOCK = "SELECT pg_advisory_xact_lock{}(hashtext('runscore.labels-of-traces'), $1)"
_SESSIONS = """
SELECT trace_id, session_id FROM traces WHERE org_id = $1 AND trace_id = ANY($2) AND session_id IS NOT NULL
"""
_WAITING = """
SELECT l.id, t.session_id FROM labels l JOIN traces t ON (t.trace_id, t.org_id) = (l.awaited_trace, $1)
WHERE l.org_id = $1 AND l.awaited_trace IS NOT NULL AND t.session_id = ANY($2)
"""
_MOVING = "unnest($2::bigint[], $3::text[]) AS moving (id, session_id)"
# Of the labels that would have one session, key and author, the latest stays. Feedback replaces only feedback, and
# nothing replaces a random draw's answer.
_DROP_REPLACED = f"""
WITH moving AS (SELECT id, moving.session_id, key, author FROM {_MOVING} JOIN labels USING (id)), rivals AS (
    SELECT * FROM moving
    UNION SELECT l.id, session_id, key, author FROM moving JOIN labels l USING (session_id, key, author)
    WHERE org_id = $1
), ranked AS (
    SELECT id, row_number() OVER (
        PARTITION BY r.session_id, r.key, r.author ORDER BY source = 'user', drawn IS NULL, updated_at DESC, id DESC
    ) AS place FROM rivals r JOIN labels USING (id)
)
DELETE FROM labels WHERE id = ANY(ARRAY(SELECT id FROM ranked WHERE place > 1))
"""
_MOVE = f"""
UPDATE labels l SET session_id = moving.session_id, awaited_trace = NULL
FROM {_MOVING} WHERE l.org_id = $1 AND l.id = ANY($2) AND l.id = moving.id
"""


async def with_sessions_of_traces(
    connection: Connection, org_id: int, labels: Mapping[int, NewLabel]
) -> dict[int, NewLabel]:
    """Returns the labels, each with a `session_id`. Only those that must wait for their trace keep a `trace_id`."""
    # An export has both ids, equal, for a label that waits.
    awaited = {place: one.trace_id for place, one in labels.items() if one.session_id in (None, one.trace_id)}
    sessions: dict[str | None, str] = {}
    if awaited:
        await connection.execute(_LOCK.format(""), org_id)
        rows = await connection.fetch(_SESSIONS, org_id, list(awaited.values()))
        sessions = {trace_id.hex: session_id for trace_id, session_id in rows}

    def with_its_session(place: int, label: NewLabel) -> NewLabel:
        if session_id := sessions.get(label.trace_id) if place in awaited else label.session_id:
            return label.model_copy(update={"session_id": session_id, "trace_id": None})
        return label.model_copy(update={"session_id": label.trace_id})

    return {place: with_its_session(place, one) if one.trace_id else one for place, one in labels.items()}


async def adopt_waiting_labels(connection: Connection, org_id: int, session_ids: Collection[str]) -> None:
    """Gives these sessions the labels that wait for their traces. Call it last in the transaction that saves those."""
    await connection.execute(_LOCK.format("_shared"), org_id)
    if waiting := await connection.fetch(_WAITING, org_id, list(session_ids)):
        for statement in (_DROP_REPLACED, _MOVE):
            await connection.execute(statement, org_id, *zip(*waiting, strict=True))
