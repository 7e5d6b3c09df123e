"""Stores and deletes labels. Nothing here touches a session's row or its outbox."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from sqlalchemy import delete, text
from sqlmodel import col

from runscore_contracts.fields import split_commas
from runscore_contracts.label_values import ValueSort, count_sorts_by_key
from runscore_contracts.labels import LabelSource, NewLabel
from runscore_contracts.queries.labels import LabelFilter
from runscore_domain.labels.definitions import MOST_FEEDBACK_KEYS, DefinedKey, Definer, stored_spelling
from runscore_domain.redaction.masking import Redactor
from runscore_domain.redaction.user_ids import stored_forms
from runscore_store.database.connections import Connection, Database
from runscore_store.database.scope import Scope
from runscore_store.records.labels import by_trace, keys, reads
from runscore_store.records.orgs.reads import load_ingest_policy
from runscore_store.tables.labels import LabelRow

_COLUMNS = "session_id, key, author, value, number, comment, source, random, drawn, slice, awaited_trace"
_EARLIER = """
SELECT session_id, key, author, value::text, source
FROM unnest($2::text[], $3::text[], $4::text[]) AS given (session_id, key, author)
JOIN labels USING (session_id, key, author) WHERE org_id = $1
"""
_RENAME_AUTHORS = """
UPDATE labels l SET author = given.author
FROM unnest($2::text[], $3::text[], $4::text[], $5::text[]) AS given (session_id, key, earlier, author)
WHERE (l.org_id, l.session_id, l.key, l.author, l.source) = ($1, given.session_id, given.key, given.earlier, 'user')
AND NOT EXISTS (
    SELECT FROM labels o WHERE (o.org_id, o.session_id, o.key, o.author) = ($1, l.session_id, l.key, given.author)
)
"""
EVALUATOR_FILTERS = """
SELECT jsonb_object_agg(name, filters::jsonb) FROM evaluators WHERE org_id = $1 AND filters::jsonb <> '{}'
"""
_KEPT_WITH_A_DRAW = ", ".join(
    f"{name} = CASE WHEN excluded.drawn IS NOT NULL THEN excluded.{name} ELSE l.{name} END"
    for name in ("drawn", "slice", "drawn_at", "evaluator_filters")
)
# A review's labels were drawn when it was started. Others are taken to be drawn now.
_PUT = f"""
WITH draw AS (
    SELECT created_at AS at, evaluator_filters AS filters FROM reviews WHERE id = $3
    UNION ALL SELECT runscore_now(), ({EVALUATOR_FILTERS}) WHERE $3 IS NULL
)
INSERT INTO labels AS l (org_id, {_COLUMNS}, drawn_at, evaluator_filters)
SELECT $1, {_COLUMNS}, draw.at, draw.filters
FROM json_populate_recordset(NULL::labels, $2::text::json) LEFT JOIN draw ON drawn IS NOT NULL ORDER BY 2, 3, 4
ON CONFLICT (session_id, org_id, key, author) DO UPDATE SET
    (value, number, comment, source, random, updated_at)
        = (excluded.value, excluded.number, excluded.comment, excluded.source, excluded.random, runscore_now()),
    awaited_trace = excluded.awaited_trace, {_KEPT_WITH_A_DRAW}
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
_NO_ROOM = (
    f"key: feedback may make {MOST_FEEDBACK_KEYS} keys of labels; a key names a question, and not an answer"
)


class StoringOutcome(NamedTuple):
    """Each label is named by its place among those that were given."""

    refusals: dict[int, str]
    replaced_values: dict[int, Any]
    changed: list[int]
    """These labels replaced another value than their own."""
    session_ids: set[str]
    """The labels name these sessions, some of them by a trace."""


async def upsert_labels(
    connection: Connection,
    scope: Scope,
    labels: Mapping[int, NewLabel],
    sender: Definer = Definer.LABELS,
    sorts_in_import: Mapping[str, Mapping[ValueSort, int]] = {},
    review_id: UUID | None = None,
) -> StoringOutcome:
    """Stores the labels that fit their keys. Of two labels with one session, key and author, the later counts."""
    own_sorts = count_sorts_by_key((one.key, one.value) for one in labels.values())
    sorts = {key: Counter(counts) for key, counts in (sorts_in_import or own_sorts).items()}
    defined = await keys.define_keys_for_values(connection, scope, sorts, sender)
    spellings = {key: stored_spelling(key, defined) for key in {one.key for one in labels.values()}}
    redactor = (await load_ingest_policy(connection, scope.org_id)).redactor
    outcome, rows = (
        StoringOutcome({}, {}, [], {one.session_id for one in labels.values() if one.session_id}),
        {},
    )
    for place, label in labels.items():
        if (key := defined.get(spellings[label.key])) is None:
            outcome.refusals[place] = "key: it is not in sorts_in_import" if sorts_in_import else _NO_ROOM
        elif misfit := _describe_misfit(label, key):
            outcome.refusals[place] = misfit
        else:
            rows[place] = _row_for(label, key, redactor)
    await _respell_earlier_feedback(connection, scope, labels, rows)
    identities = {place: (row["session_id"], row["key"], row["author"]) for place, row in rows.items()}
    columns = ([one[column] for one in identities.values()] for column in range(3))
    earlier = {tuple(row[:3]): row for row in await connection.fetch(_EARLIER, scope.org_id, *columns)}
    for identity, place in {identity: place for place, identity in identities.items()}.items():
        if identity in earlier:
            outcome.replaced_values[place] = json.loads(earlier[identity]["value"])
    for place, identity in identities.items():
        if (
            sender == Definer.FEEDBACK
            and identity in earlier
            and earlier[identity]["source"] != LabelSource.USER
        ):
            outcome.refusals[place] = (
                "that author has a label that is no feedback, and this key cannot replace it"
            )
            outcome.replaced_values.pop(place, None)
    outcome.changed.extend(
        place for place, was in outcome.replaced_values.items() if was != rows[place]["value"]
    )
    to_store = {identities[place]: row for place, row in rows.items() if place not in outcome.refusals}
    await connection.execute(
        _PUT, scope.org_id, msgspec.json.encode(list(to_store.values())).decode(), review_id
    )
    return outcome


async def store_labels(
    database: Database,
    scope: Scope,
    labels: Mapping[int, NewLabel],
    sender: Definer,
    sorts_in_import: Mapping[str, Mapping[ValueSort, int]],
    *,
    dry_run: bool,
) -> StoringOutcome:
    """A dry run does the same work and rolls it back, so it refuses exactly what a real run would."""
    async with database.transaction() as connection:
        if dry_run:
            await connection.execute("SAVEPOINT dry_run")
        labels = await by_trace.with_sessions_of_traces(connection, scope.org_id, labels)
        outcome = await upsert_labels(connection, scope, labels, sender, sorts_in_import)
        if dry_run:
            await connection.execute("ROLLBACK TO dry_run")
    return outcome


def _describe_misfit(label: NewLabel, key: DefinedKey) -> str | None:
    for field, value in (("value", label.value), ("drawn", label.drawn)):
        if value is not None and not key.definition.takes(value):
            advice = f"use another key, or change the measure label/{key.key}"
            return f"{field}: a label {key.key} is {key.definition.in_words}; {advice}"
    return None


def _row_for(label: NewLabel, key: DefinedKey, redactor: Redactor | None) -> dict[str, Any]:
    number = key.definition.number_for(label.value)
    row = {**dict(label), "key": key.key, "number": number, "drawn": number if label.random else label.drawn}
    row["awaited_trace"] = row.pop("trace_id")
    if redactor:
        texts = [name for name in ("comment", "value") if isinstance(row[name], str)]
        row |= {name: redactor.masked_text(row[name]) for name in texts}
        row["slice"] = label.slice and _masked_slice(label.slice, redactor)
        if label.source == LabelSource.USER:
            row["author"] = redactor.masked_user_id(label.author)
    return row


def _masked_slice(filters: dict[str, Any], redactor: Redactor | None) -> dict[str, Any]:
    if not (redactor and filters.get("user_id")):
        return filters
    return filters | {"user_id": [redactor.masked_user_id(one) for one in split_commas(filters["user_id"])]}


async def load_masked_slice(database: Database, scope: Scope, filters: dict[str, Any]) -> dict[str, Any]:
    """Returns a draw's filters as they may be stored, with the users' ids that are to be hashed as their hashes."""
    async with database.connection() as connection:
        return _masked_slice(filters, (await load_ingest_policy(connection, scope.org_id)).redactor)


async def _respell_earlier_feedback(
    connection: Connection, scope: Scope, labels: Mapping[int, NewLabel], rows: Mapping[int, dict[str, Any]]
) -> None:
    """A user's feedback from before redaction was turned on or off takes the new form of their id, to be replaced."""
    if not (feedback := [place for place in rows if labels[place].source == LabelSource.USER]):
        return
    user_key = await connection.fetchval("SELECT user_key FROM orgs WHERE id = $1", scope.org_id)
    renamings = [
        (rows[place]["session_id"], rows[place]["key"], form, rows[place]["author"])
        for place in feedback
        for form in stored_forms(user_key, [labels[place].author or ""])
        if form != rows[place]["author"]
    ]
    await connection.execute(
        _RENAME_AUTHORS, scope.org_id, *([one[column] for one in renamings] for column in range(4))
    )


async def delete_labels(
    database: Database, scope: Scope, query: LabelFilter, label_id: int | None = None
) -> int:
    its_id = [] if label_id is None else [col(LabelRow.id) == label_id]
    async with database.session() as session:
        deleting = delete(LabelRow).where(*await reads.load_label_conditions(session, scope, query), *its_id)
        connection = await session.connection()
        gone = (await connection.execute(deleting.returning(*_IDENTITY))).all()
        if gone:
            given = dict(zip(("ids", "keys", "authors"), zip(*gone, strict=True), strict=True))
            await connection.execute(_FORGET_IN_REVIEWS, {"org_id": scope.org_id, **given})
    return len(gone)
