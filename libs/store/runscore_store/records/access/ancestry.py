"""Whom each key descends from, and what becomes of it when one of those is disabled."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import DateTime, func, or_
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.access import AffectedKeys, Ancestor, Key
from runscore_domain.errors import BadQueryError, UnauthenticatedError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.access import KeyRow, MembershipRow

ADMIN_ID = UUID("00000000-0000-4000-8000-000000000001")
"""This is the id of the bootstrap admin's row, which the first migration makes."""

_NOW = func.runscore_now(type_=DateTime(timezone=True))
_KEY_WORKS = (
    col(KeyRow.revoked_at).is_(None),
    or_(col(KeyRow.expires_at).is_(None), col(KeyRow.expires_at) > _NOW),
)


def key_from_row(row: KeyRow) -> Key:
    return Key.model_validate(row, from_attributes=True)


@dataclass(frozen=True)
class AccessChange:
    """A transaction that changes an organisation's keys or members."""

    session: AsyncSession
    scope: Scope
    now: datetime
    askers_chain: list[Ancestor]
    """The asker comes first, and is followed by its ancestors if it is a key."""

    def is_asked_by(self, ancestor_id: UUID) -> bool:
        """Returns whether the asker has this id, or is a key that descends from it."""
        return any(ancestor.id == ancestor_id for ancestor in self.askers_chain)

    def ancestors_as_askers(self, key_id: UUID, through: Iterable[Ancestor] = ()) -> list[dict[str, Any]]:
        """Returns what to store for a key that now belongs to the asker, directly or `through` other keys."""
        chain = dict.fromkeys([*through, *self.askers_chain])
        return [ancestor.model_dump(mode="json") for ancestor in chain if ancestor.id != key_id]

    async def load_working_key_rows(self) -> list[KeyRow]:
        working = select(KeyRow).where(KeyRow.org_id == self.scope.org_id, *_KEY_WORKS)
        return list(await self.session.exec(working.order_by(col(KeyRow.created_at))))


@asynccontextmanager
async def changing_access(database: Database, scope: Scope) -> AsyncIterator[AccessChange]:
    """An organisation's changes take turns, and each checks that its asker still has access.

    Otherwise a key that is made while its maker is being disabled would be missed, and go on working.
    """
    async with database.session() as session:
        await session.exec(select(func.pg_advisory_xact_lock(func.hashtext("runscore.access"), scope.org_id)))
        now = (await session.exec(select(_NOW))).one()
        yield AccessChange(session, scope, now, await _load_askers_chain(session, scope))


async def _load_askers_chain(session: AsyncSession, scope: Scope) -> list[Ancestor]:
    if scope.person_id:
        membership = await session.get(MembershipRow, {"person_id": scope.person_id, "org_id": scope.org_id})
        if not (scope.is_instance_admin or (membership and not membership.disabled_at)):
            raise UnauthenticatedError("you are no longer an enabled member")
        return [Ancestor(kind="person", id=scope.person_id, name=scope.actor)]
    if scope.is_instance_admin:
        return [Ancestor(kind="admin_key", id=ADMIN_ID, name=scope.actor.removeprefix("key "))]
    asking = select(KeyRow).where(KeyRow.digest == (scope.key_digest or b""), *_KEY_WORKS)
    if (row := (await session.exec(asking)).first()) is None:
        raise UnauthenticatedError("the key is not valid")
    return [Ancestor(kind="key", id=row.id, name=row.name), *key_from_row(row).ancestors]


async def disable_or_keep_descendants(
    change: AccessChange,
    ancestor_id: UUID,
    keep: Iterable[str],
    check_kept: Callable[[Key], None],
    spared_id: UUID | None = None,
) -> AffectedKeys:
    """Disables the working keys that descend from the ancestor, except those in `keep`, which pass to the asker."""
    rows = {
        str(row.id): row
        for row in await change.load_working_key_rows()
        if key_from_row(row).descends_from(ancestor_id) and row.id != spared_id
    }
    kept_ids = {key_id.lower() for key_id in keep}
    kept = [row for key_id, row in rows.items() if key_id in kept_ids]
    disabled = [row for key_id, row in rows.items() if key_id not in kept_ids]
    # A mistyped id must not cost the key that was meant. With nothing to disable, the request may be a repeat.
    if disabled and kept_ids - rows.keys():
        raise BadQueryError("keep: one of these is not the id of a working key that would be disabled")
    for row in kept:
        check_kept(key := key_from_row(row))
        kept_makers = [ancestor for ancestor in key.ancestors if str(ancestor.id) in kept_ids & rows.keys()]
        row.ancestors = change.ancestors_as_askers(row.id, through=kept_makers)
        if key.ancestors[0] not in kept_makers:
            row.origin = "kept"
    for row in disabled:
        row.revoked_at = change.now
    return AffectedKeys(
        disabled_keys=list(map(key_from_row, disabled)), kept_keys=list(map(key_from_row, kept))
    )
