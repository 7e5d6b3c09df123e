"""Records whom each key descends from, as far as the record of changes tells it for the stored keys."""

import json
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from alembic import op
from sqlalchemy import text

revision = "0019"
down_revision = "0018"

ADMIN_ID = "00000000-0000-4000-8000-000000000001"
UNKNOWN = [{"kind": "unknown"}]
# A disabled key went on working for some seconds.
GRACE = timedelta(seconds=5)

KEYS = f"""
SELECT id::text, org_id, name, created_at, revoked_at, renewals FROM api_keys WHERE id <> '{ADMIN_ID}'
ORDER BY created_at DESC
"""
ENTRIES = """
SELECT org_id, at, actor, action, subject, people.id::text AS person_id
FROM audit_entries LEFT JOIN people ON email = actor
WHERE action IN ('key.created', 'key.regenerated') ORDER BY audit_entries.id
"""
SAVE = (
    "UPDATE api_keys SET ancestors = CAST(:ancestors AS jsonb), origin = :origin WHERE id = CAST(:id AS uuid)"
)


def replayed_ancestry(keys: list[Any], entries: list[Any]) -> list[dict[str, str]]:
    """Returns the values for `SAVE`. An entry gives only a key's name, which several keys may have had in turn."""
    by_name = defaultdict(list)
    for key in keys:
        by_name[key.org_id, key.name].append(key)
    chains: dict[str, list[Any]] = {}
    origins: dict[str, str] = {}
    regenerations: Counter[str] = Counter()

    def key_named(name: str, entry: Any) -> Any:
        key = next((key for key in by_name[entry.org_id, name] if key.created_at <= entry.at), None)
        return None if key and key.revoked_at and key.revoked_at + GRACE < entry.at else key

    def actors_chain(entry: Any) -> list[Any]:
        if not entry.actor.startswith("key "):
            return [{"kind": "person", "id": entry.person_id, "name": entry.actor}]
        name = entry.actor.removeprefix("key ")
        if key := key_named(name, entry):
            return [{"kind": "key", "id": key.id, "name": name}, *chains.get(key.id, UNKNOWN)]
        # Only ADMIN_KEY acts without a row of its name, which is `admin` or ADMIN_EMAIL.
        is_admins = name == "admin" or "@" in name
        return [{"kind": "admin_key", "id": ADMIN_ID, "name": name}] if is_admins else UNKNOWN

    for entry in entries:
        if key := key_named(entry.subject, entry):
            is_regeneration, chain = entry.action == "key.regenerated", actors_chain(entry)
            regenerations[key.id] += is_regeneration
            # A key that regenerated itself stayed in the same hands.
            if chain[0].get("id") != key.id:
                chains[key.id] = [ancestor for ancestor in chain if ancestor.get("id") != key.id]
                origins[key.id] = "regenerated" if is_regeneration else "made"
    # If the entry of a regeneration is missing, nobody can say who has the secret now.
    return [
        {"id": key.id, "ancestors": json.dumps(chains[key.id]), "origin": origins[key.id]}
        for key in keys
        if key.id in chains and regenerations[key.id] == key.renewals
    ]


def upgrade() -> None:
    op.execute(
        f"ALTER TABLE api_keys ADD ancestors jsonb NOT NULL DEFAULT '{json.dumps(UNKNOWN)}',"
        " ADD origin text NOT NULL DEFAULT 'made'"
    )
    op.execute("ALTER TABLE api_keys ALTER ancestors DROP DEFAULT, ALTER origin DROP DEFAULT")
    op.execute(f"UPDATE api_keys SET ancestors = '[]' WHERE id = '{ADMIN_ID}'")
    connection = op.get_bind()
    keys, entries = (list(connection.execute(text(query))) for query in (KEYS, ENTRIES))
    if found := replayed_ancestry(keys, entries):
        connection.execute(text(SAVE), found)
