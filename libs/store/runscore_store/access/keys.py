"""API keys. Only a secret's digest ever comes here."""

from datetime import datetime
from uuid import UUID

from sqlalchemy import DateTime, func
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.access import Key
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_store.access.tables import KeyRow
from runscore_store.database import Database
from runscore_store.scope import Scope

ADMIN_ID = UUID("00000000-0000-4000-8000-000000000001")
"""The bootstrap admin's row, which the first migration makes."""

_USABLE = """
SELECT * FROM api_keys WHERE digest = $1 AND revoked_at IS NULL AND coalesce(expires_at > runscore_now(), true)
"""


def _as_key(row: KeyRow) -> Key:
    return Key.model_validate(row, from_attributes=True)


async def find_usable(database: Database, digest: bytes) -> tuple[Key, Scope] | None:
    async with database.connection() as connection:
        row = await connection.fetchrow(_USABLE, digest)
    if row is None:
        return None
    key = Key(**row)
    return key, Scope(row["org_id"], frozenset(key.permissions))


async def list_all(database: Database, scope: Scope) -> list[Key]:
    listed = select(KeyRow).where(KeyRow.org_id == scope.org_id).order_by(col(KeyRow.created_at))
    async with database.snapshot() as session:
        return [_as_key(row) for row in await session.exec(listed)]


async def get(database: Database, scope: Scope, key_id: UUID) -> Key:
    async with database.session() as session:
        return _as_key(await _locked(session, scope, key_id))


async def create(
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
    async with database.session() as session:
        if row := await session.scalar(new.on_conflict_do_nothing().returning(KeyRow)):
            return _as_key(row)
        name_taken = await session.scalar(
            select(KeyRow.id).where(KeyRow.org_id == scope.org_id, KeyRow.name == name)
        )
    raise ConflictError("a key already has that name" if name_taken else "that secret cannot be used")


async def disable(database: Database, scope: Scope, key_id: UUID) -> Key:
    async with database.session() as session:
        row = await _enabled(session, scope, key_id)
        row.revoked_at = await session.scalar(select(func.runscore_now(type_=DateTime(timezone=True))))
        return _as_key(row)


async def replace_secret(database: Database, scope: Scope, key_id: UUID, digest: bytes) -> None:
    async with database.session() as session:
        (await _enabled(session, scope, key_id)).digest = digest


async def _locked(session: AsyncSession, scope: Scope, key_id: UUID) -> KeyRow:
    row = await session.get(KeyRow, key_id, with_for_update=True)
    if row is None or row.org_id != scope.org_id:
        raise NotFoundError("no key has that id")
    return row


async def _enabled(session: AsyncSession, scope: Scope, key_id: UUID) -> KeyRow:
    row = await _locked(session, scope, key_id)
    if row.revoked_at:
        raise ConflictError("the key is already disabled")
    return row
