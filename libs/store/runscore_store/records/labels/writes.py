"""Stores and deletes labels. Nothing here touches a session's row or its outbox."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import delete, text
from sqlmodel import col

from runscore_contracts.labels import NewLabel
from runscore_contracts.queries.labels import LabelFilter
from runscore_domain.errors import BadBodyError
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope
from runscore_store.records.labels import reads
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.slicing.resolving import LABEL_KEYS
from runscore_store.tables.labels import LabelRow

MOST_KEYS = 200

_COLUMNS = "session_id, key, author, value, number, comment, source, random, drawn, slice"
# Feedback leaves what a reviewer or an import said under the same name.
_PUT = f"""
INSERT INTO labels AS l (org_id, {_COLUMNS})
SELECT $1, {_COLUMNS} FROM json_populate_recordset(NULL::labels, $2::text::json) ORDER BY 2, 3, 4
ON CONFLICT (session_id, org_id, key, author) DO UPDATE SET
    (value, number, comment, source, random, updated_at)
        = (excluded.value, excluded.number, excluded.comment, excluded.source, excluded.random, runscore_now()),
    drawn = CASE WHEN excluded.random OR excluded.drawn IS NOT NULL THEN excluded.drawn ELSE l.drawn END,
    slice = CASE WHEN excluded.random OR excluded.drawn IS NOT NULL THEN excluded.slice ELSE l.slice END
WHERE NOT $3 OR l.source = 'user'
RETURNING session_id, key, author
"""

# A review keeps, for its undo, the label that an answer replaced.
_FORGET_IN_REVIEWS = text("""
WITH gone AS (
    SELECT session_id, key, array_agg(author) AS authors
    FROM unnest(CAST(:ids AS text[]), CAST(:keys AS text[]), CAST(:authors AS text[])) AS g (session_id, key, author)
    GROUP BY 1, 2
)
UPDATE review_items i SET turns = (
    SELECT jsonb_object_agg(author, CASE WHEN author = ANY(authors) THEN turn - 'replaced' ELSE turn END)
    FROM jsonb_each(turns) AS each (author, turn)
) FROM gone, reviews r
WHERE (i.session_id, i.org_id) = (gone.session_id, :org_id) AND (r.id, r.key) = (i.review_id, gone.key)
AND turns <> '{}'
""")
_IDENTITY = col(LabelRow.session_id), col(LabelRow.key), col(LabelRow.author)

Identity = tuple[str, str, str | None]


def label_identity(label: NewLabel) -> Identity:
    return label.session_id, label.key, label.author


async def upsert_labels(
    connection: Connection, scope: Scope, labels: Sequence[NewLabel], *, as_feedback: bool = False
) -> set[Identity]:
    """Returns the identities of the labels that were stored. Of two labels with one identity, the later counts."""
    known = {row[0] for row in await connection.fetch(LABEL_KEYS, scope.org_id)}
    if (keys := known | {one.key for one in labels}) != known and len(keys) > MOST_KEYS:
        raise BadBodyError(
            f"the limit is {MOST_KEYS} keys of labels; a key names a question, and not an answer"
        )
    redactor, rows = (await load_ingest_policy(connection, scope.org_id)).redactor, {}
    for one in labels:
        number = None if isinstance(one.value, str) else float(one.value)
        row = {**dict(one), "number": number, "drawn": number if one.random else one.drawn}
        if redactor:
            texts = [name for name in ("comment", "value") if isinstance(row[name], str)]
            row |= {name: redactor.masked_text(row[name]) for name in texts}
        rows[label_identity(one)] = row
    written = msgspec.json.encode(list(rows.values())).decode()
    return {tuple(row) for row in await connection.fetch(_PUT, scope.org_id, written, as_feedback)}


async def delete_labels(
    database: Database, scope: Scope, query: LabelFilter, label_id: int | None = None
) -> int:
    its_id = [] if label_id is None else [col(LabelRow.id) == label_id]
    deleting = delete(LabelRow).where(*reads.label_conditions_for(scope, query), *its_id)
    async with database.session() as session:
        connection = await session.connection()
        gone = (await connection.execute(deleting.returning(*_IDENTITY))).all()
        if gone:
            given = dict(zip(("ids", "keys", "authors"), zip(*gone, strict=True), strict=True))
            await connection.execute(_FORGET_IN_REVIEWS, {"org_id": scope.org_id, **given})
    return len(gone)
