"""Whom a secret stands for, and what they may do in each organisation."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from runscore_contracts.people import SetName
from runscore_contracts.states import Permission
from runscore_domain import permissions
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.access.ancestry import ADMIN_ID

_LIVE_KEY_BY_DIGEST = """
SELECT k.*, o.slug, o.name AS org_name FROM api_keys k JOIN orgs o ON o.id = org_id
WHERE digest = $1 AND revoked_at IS NULL AND coalesce(expires_at > runscore_now(), true)
"""
_MEMBERSHIPS = """
SELECT m.*, o.slug, o.name FROM memberships m JOIN orgs o ON o.id = org_id
WHERE person_id = $1 AND disabled_at IS NULL ORDER BY o.slug
"""
_EVERY_ORG = "SELECT id, slug, name FROM orgs WHERE deleted_at IS NULL ORDER BY slug"


class OrgAccess(NamedTuple):
    org_id: int
    org_name: str
    permissions: list[Permission]
    permission_set: SetName | None = None


@dataclass(frozen=True)
class Holder:
    """A holder is the key or the person that a secret stands for."""

    id: UUID
    name: str
    standings: dict[str, OrgAccess]
    """The keys are the organisations' slugs."""
    is_instance_admin: bool = False
    key_digest: bytes | None = None
    expires_at: datetime | None = None

    def scope_in_org(self, slug: str) -> Scope:
        standing, is_a_key = self.standings[slug], self.key_digest is not None
        return Scope(
            standing.org_id,
            frozenset(standing.permissions),
            self.is_instance_admin,
            slug=slug,
            actor=f"key {self.name}" if is_a_key else self.name,
            person_id=None if is_a_key else self.id,
            key_digest=self.key_digest,
            until=self.expires_at,
        )


async def load_holder_for_key(database: Database, digest: bytes) -> Holder | None:
    row = await database.fetchrow(_LIVE_KEY_BY_DIGEST, digest)
    if row is None:
        return None
    standing = OrgAccess(row["org_id"], row["org_name"], permissions.known_permissions(row["permissions"]))
    return Holder(row["id"], row["name"], {row["slug"]: standing}, False, digest, row["expires_at"])


async def load_holder_for_admin_key(database: Database, name: str, digest: bytes) -> Holder:
    return Holder(ADMIN_ID, name, await _load_admin_access_by_slug(database), True, digest)


async def load_holder_for_person(
    database: Database, person_id: UUID, email: str, *, is_admin: bool
) -> Holder | None:
    """Returns None for a person who is in no organisation, or is disabled in all of them."""
    if is_admin:
        return Holder(person_id, email, await _load_admin_access_by_slug(database), True)
    rows = await database.fetch(_MEMBERSHIPS, person_id)
    standings = {}
    for row in rows:
        set_name = SetName(row["permission_set"])
        held = permissions.granted_permissions(set_name, row["permission_added"], row["permission_removed"])
        standings[row["slug"]] = OrgAccess(row["org_id"], row["name"], held, set_name)
    return Holder(person_id, email, standings) if standings else None


async def _load_admin_access_by_slug(database: Database) -> dict[str, OrgAccess]:
    rows = await database.fetch(_EVERY_ORG)
    return {slug: OrgAccess(org_id, name, list(Permission), SetName.ADMIN) for org_id, slug, name in rows}
