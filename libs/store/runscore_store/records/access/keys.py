"""API keys. Only a secret's digest ever comes here."""

from collections.abc import Callable
from datetime import datetime
from uuid import UUID

from sqlalchemy import DateTime, func, update
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.access import Key
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.access import KeyRow

ADMIN_ID = UUID("00000000-0000-4000-8000-000000000001")
"""This is the id of the bootstrap admin's row, which the first migration makes."""

_NOW = func.runscore_now(type_=DateTime(timezone=True))


def _as_key(row: KeyRow) -> Key:
    return Key.model_validate(row, from_attributes=True)


async def load_keys(database: Database, scope: Scope) -> list[Key]:
    listed = select(KeyRow).where(KeyRow.org_id == scope.org_id).order_by(col(KeyRow.created_at))
    return [_as_key(row) for row in await database.read_all(scope, listed)]


async def load_key_by_digest(database: Database, scope: Scope, digest: bytes) -> Key | None:
    found = select(KeyRow).where(KeyRow.org_id == scope.org_id, KeyRow.digest == digest)
    return next(map(_as_key, await database.read_all(scope, found)), None)


async def create_key(
    database: Database,
    scope: Scope,
    name: str,
    digest: bytes,
    permissions: list[Permission],
    expires_at: datetime | None,
) -> Key:
    new = insert(KeyRow).values(
        org_id=scope.org_id, name=name, digest=digest, permissions=permissions, expires_at=expires_at
    )
    is_live = col(KeyRow.org_id) == scope.org_id, col(KeyRow.revoked_at).is_(None)
    has_that_name = *is_live, col(KeyRow.name) == name
    expired = update(KeyRow).where(*has_that_name, col(KeyRow.expires_at) <= _NOW)
    async with database.session() as session:
        # Revoking an expired key frees its name.
        await session.exec(expired.values(revoked_at=_NOW))
        if row := await session.scalar(new.on_conflict_do_nothing().returning(KeyRow)):
            return _as_key(row)
        name_taken = await session.scalar(select(KeyRow.id).where(*has_that_name))
    raise ConflictError("a key already has that name" if name_taken else "that secret cannot be used")


async def disable_key(database: Database, scope: Scope, key_id: UUID) -> Key:
    async with database.session() as session:
        row = await _lock_key_row(session, scope, key_id)
        if row.revoked_at:
            raise ConflictError("the key is already disabled")
        row.revoked_at = await session.scalar(select(_NOW))
        return _as_key(row)


async def replace_key_secret(
    database: Database, scope: Scope, key_id: UUID, digest: bytes, check: Callable[[Key], None]
) -> Key | None:
    """`check` is given the key under lock. Returns None if the key has this secret already."""
    async with database.session() as session:
        row = await _lock_key_row(session, scope, key_id)
        if (state := _as_key(row).state_at((await session.exec(select(_NOW))).one())) != "active":
            raise ConflictError(f"the key is {state}, so a new secret would not work; make a new key")
        if row.digest == digest:
            return None
        check(_as_key(row))
        row.digest, row.renewals = digest, row.renewals + 1
        return _as_key(row)


async def _lock_key_row(session: AsyncSession, scope: Scope, key_id: UUID) -> KeyRow:
    row = await session.get(KeyRow, key_id, with_for_update=True)
    if row is None or row.org_id != scope.org_id:
        raise NotFoundError("no key has that id")
    return row
