"""Reads and sets the definitions of labels' keys."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import text
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.label_values import LabelKind, sort_of_value
from runscore_domain.errors import BadBodyError, ConflictError
from runscore_domain.labels import definitions
from runscore_domain.labels.definitions import (
    DefinedKey,
    Definer,
    LabelDefinition,
    SortCounts,
    stored_spelling,
)
from runscore_domain.labels.reviews import NewReview, definition_for_review
from runscore_store.database.connections import Connection, Database
from runscore_store.database.fetching import fetch_rows
from runscore_store.database.scope import Scope

# A key whose last label has gone is free again, unless a person defined it.
_IS_IN_USE = """(
    defined_by = 'person' OR (SELECT true FROM labels l WHERE (l.org_id, l.key) = (k.org_id, k.key) LIMIT 1) IS NOT NULL
)"""
_KEYS = f"SELECT key, kind, low, high, defined_by FROM label_keys k WHERE org_id = $1 AND {_IS_IN_USE} ORDER BY key"
_DROP_UNUSED = f"DELETE FROM label_keys k WHERE org_id = $1 AND NOT {_IS_IN_USE}"
_PUT = """
INSERT INTO label_keys (org_id, key, kind, low, high, defined_by) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (org_id, key) DO UPDATE SET (kind, low, high, defined_by) = ($3, $4, $5, $6)
"""
_VALUES = """
SELECT value::text, source = 'user', number IS NOT NULL, count(*) FROM labels WHERE org_id = $1 AND key = $2
GROUP BY 1, 2, 3
"""
_SET_NUMBERS = """
UPDATE labels l SET number = given.number FROM unnest($3::text[], $4::float8[]) AS given (value, number)
WHERE org_id = $1 AND key = $2 AND l.value::text = given.value AND l.number IS DISTINCT FROM given.number
"""
_RESPELL = [
    f"UPDATE {table} SET {column} = $3 WHERE org_id = $1 AND {column} = $2"
    for table, column in (("labels", "key"), ("label_keys", "key"), ("checks", "label"))
]

KeysByName = dict[str, DefinedKey]


class _StoredValue(NamedTuple):
    as_json: str
    is_feedback: bool
    is_counted: bool
    labels: int

    @property
    def value(self) -> Any:
        return json.loads(self.as_json)


def _keys_from_rows(rows: Any) -> KeysByName:
    return {
        key: DefinedKey(key, LabelDefinition(LabelKind(kind), low, high), Definer(defined_by))
        for key, kind, low, high, defined_by in rows
    }


async def load_defined_keys(session: AsyncSession, scope: Scope) -> KeysByName:
    listed = text(_KEYS.replace("$1", ":org_id")).bindparams(org_id=scope.org_id)
    return _keys_from_rows(await fetch_rows(session, listed))


async def lock_defined_keys(connection: Connection, scope: Scope) -> KeysByName:
    """Until the transaction ends, nobody else defines a key of the organisation, or stores a label under one."""
    await connection.execute(
        "SELECT pg_advisory_xact_lock(hashtext('runscore.label-keys'), $1)", scope.org_id
    )
    return _keys_from_rows(await connection.fetch(_KEYS, scope.org_id))


async def define_keys_for_values(
    connection: Connection, scope: Scope, sorts_by_key: Mapping[str, SortCounts], sender: Definer
) -> KeysByName:
    """Returns all the keys, once those that the values are for are defined. Feedback over its limit gets no key."""
    keys = await lock_defined_keys(connection, scope)
    for given, sorts in sorts_by_key.items():
        stored, definition = keys.get(stored_spelling(given, keys)), definitions.definition_fitting(sorts)
        if stored is None:
            if sender != Definer.FEEDBACK or definitions.has_room_for_key(keys.values(), sender):
                await _store_key(connection, scope, keys, DefinedKey(given, definition, sender))
        elif definitions.takes_over_from_feedback(stored, sorts, sender):
            await _store_key(connection, scope, keys, DefinedKey(given, definition, sender))
        elif definitions.may_narrow_to_yes_and_no(stored, sorts, sender):
            earlier: SortCounts = Counter()
            for one in _deciding_values(await _load_values(connection, scope, stored.key)):
                earlier[sort_of_value(one.value)] += one.labels
            if (definition := definitions.narrowed_definition(earlier, sorts)) != stored.definition:
                await _store_key(connection, scope, keys, stored._replace(definition=definition))
    return keys


async def define_key_for_review(connection: Connection, scope: Scope, new: NewReview) -> DefinedKey:
    keys = await lock_defined_keys(connection, scope)
    stored = keys.get(stored_spelling(new.key, keys))
    if stored is None or stored.defined_by == Definer.FEEDBACK:
        key, definition = new.key, definition_for_review(new, None, [])
    else:
        values = [one.value for one in _deciding_values(await _load_values(connection, scope, stored.key))]
        key, definition = stored.key, definition_for_review(new, stored.definition, values)
    await _store_key(connection, scope, keys, DefinedKey(key, definition, Definer.PERSON))
    return keys[key]


async def set_definition(database: Database, scope: Scope, defined: DefinedKey) -> None:
    """Refuses a definition that would take a reviewer's or an imported label out of the figures."""
    async with database.transaction() as connection:
        keys = await lock_defined_keys(connection, scope)
        was_text = defined.key in keys and keys[defined.key].definition.kind == LabelKind.TEXT
        values = await _load_values(connection, scope, defined.key)
        fitted = [one for one in values if not one.is_feedback and (one.is_counted or was_text)]
        if unfit := [one for one in fitted if not defined.definition.takes(one.value)]:
            stored = f"{sum(one.labels for one in unfit):,} stored label(s) of {defined.key}"
            raise ConflictError(
                f"{stored} are not {defined.definition.in_words}; delete them, or use another key"
            )
        await _store_key(connection, scope, keys, defined)


async def _load_values(connection: Connection, scope: Scope, key: str) -> list[_StoredValue]:
    return list(map(_StoredValue._make, await connection.fetch(_VALUES, scope.org_id, key)))


def _deciding_values(values: list[_StoredValue]) -> list[_StoredValue]:
    """End users' values decide only where a key has no others."""
    counted = [one for one in values if one.is_counted]
    return [one for one in counted if not one.is_feedback] or counted


async def _store_key(connection: Connection, scope: Scope, keys: KeysByName, defined: DefinedKey) -> None:
    """Stores the key in place of its other spelling, also in `keys`, and counts its labels by the new definition."""
    earlier = keys.get(stored_spelling(defined.key, keys))
    if earlier is None and not definitions.has_room_for_key(keys.values(), defined.defined_by):
        advice = "a key names a question, and not an answer"
        raise BadBodyError(f"the limit is {definitions.MOST_KEYS} keys of labels; {advice}")
    if earlier is None or earlier.key != defined.key:
        await connection.execute(_DROP_UNUSED + " AND key <> ALL($2)", scope.org_id, list(keys))
    if earlier and earlier.key != defined.key:
        del keys[earlier.key]
        for statement in _RESPELL:
            await connection.execute(statement, scope.org_id, earlier.key, defined.key)
    await connection.execute(_PUT, scope.org_id, defined.key, *defined.definition, defined.defined_by)
    keys[defined.key] = defined
    if earlier and earlier.definition != defined.definition:
        values = await _load_values(connection, scope, defined.key)
        numbers = {one.as_json: defined.definition.number_for(one.value) for one in values}
        await connection.execute(
            _SET_NUMBERS, scope.org_id, defined.key, list(numbers), list(numbers.values())
        )
