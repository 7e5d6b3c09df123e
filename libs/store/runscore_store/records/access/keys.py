"""API keys. Only a secret's digest ever comes here."""

from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from sqlalchemy import update
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from runscore_contracts.access import DisabledKey, Key
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.access.ancestry import (
    AccessChange,
    changing_access,
    disable_or_keep_descendants,
    key_from_row,
)
from runscore_store.tables.access import KeyRow


async def load_keys(database: Database, scope: Scope) -> list[Key]:
    listed = select(KeyRow).where(KeyRow.org_id == scope.org_id).order_by(col(KeyRow.created_at))
    return [key_from_row(row) for row in await database.read_all(scope, listed)]


async def load_key_by_digest(database: Database, scope: Scope, digest: bytes) -> Key | None:
    found = select(KeyRow).where(KeyRow.org_id == scope.org_id, KeyRow.digest == digest)
    return next(map(key_from_row, await database.read_all(scope, found)), None)


async def create_key(
    database: Database,
    scope: Scope,
    key_id: UUID,
    name: str,
    digest: bytes,
    permissions: list[Permission],
    expires_at: datetime | None,
) -> Key:
    is_live = col(KeyRow.org_id) == scope.org_id, col(KeyRow.revoked_at).is_(None)
    has_that_name = *is_live, col(KeyRow.name) == name
    async with changing_access(database, scope) as change:
        # Revoking an expired key frees its name.
        expired = update(KeyRow).where(*has_that_name, col(KeyRow.expires_at) <= change.now)
        await change.session.exec(expired.values(revoked_at=change.now))
        new = insert(KeyRow).values(
            id=key_id,
            org_id=scope.org_id,
            name=name,
            digest=digest,
            permissions=permissions,
            expires_at=expires_at,
            ancestors=change.ancestors_as_askers(key_id),
            origin="made",
        )
        if row := await change.session.scalar(new.on_conflict_do_nothing().returning(KeyRow)):
            return key_from_row(row)
        name_taken = await change.session.scalar(select(KeyRow.id).where(*has_that_name))
    raise ConflictError("a key already has that name" if name_taken else "that secret cannot be used")


async def disable_key(
    database: Database, scope: Scope, key_id: UUID, keep: list[str], check_kept: Callable[[Key], None]
) -> DisabledKey:
    """A key that disables one of its own ancestors goes on working, so that a key can replace its maker."""
    async with changing_access(database, scope) as change:
        row = await _load_key_row(change, key_id)
        if row.revoked_at:
            raise ConflictError("the key is already disabled")
        asker_id = change.askers_chain[0].id
        affected = await disable_or_keep_descendants(change, key_id, keep, check_kept, spared_id=asker_id)
        row.revoked_at = change.now
        return DisabledKey(**dict(key_from_row(row)), **dict(affected))


async def replace_key_secret(
    database: Database, scope: Scope, key_id: UUID, digest: bytes, check: Callable[[Key], None]
) -> Key | None:
    """The key passes to the asker, who alone knows its new secret.

    `check` is given the key under lock. Returns None if the key has this secret already.
    """
    async with changing_access(database, scope) as change:
        row = await _load_key_row(change, key_id)
        if (state := key_from_row(row).state_at(change.now)) != "active":
            raise ConflictError(f"the key is {state}, so a new secret would not work; make a new key")
        if row.digest == digest:
            return None
        check(key_from_row(row))
        row.digest, row.renewals = digest, row.renewals + 1
        # A key that regenerates itself stays in the same hands.
        if change.askers_chain[0].id != key_id:
            row.ancestors, row.origin = change.ancestors_as_askers(key_id), "regenerated"
        return key_from_row(row)


async def _load_key_row(change: AccessChange, key_id: UUID) -> KeyRow:
    row = await change.session.get(KeyRow, key_id)
    if row is None or row.org_id != change.scope.org_id:
        raise NotFoundError("no key has that id")
    return row
