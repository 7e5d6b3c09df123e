"""People, and their memberships."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from sqlalchemy import exists, update
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.access import Key
from runscore_contracts.people import ChangedMember, DisabledMember, Member, SetName
from runscore_domain import permissions
from runscore_domain.errors import ConflictError, ForbiddenError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.records.access.ancestry import (
    AccessChange,
    changing_access,
    disable_or_keep_descendants,
    key_from_row,
)
from runscore_store.tables.access import CodeRow, MembershipRow, PersonRow, SignInRow

_MEMBERS = select(MembershipRow, PersonRow.email).join(PersonRow)


class LastAdminError(ConflictError):
    def __init__(self) -> None:
        super().__init__(
            "you are the last admin of this organisation, so no other member could give back what you give up;"
            " make another admin first, or send confirm_last_admin",
            last_admin=True,
        )


def _as_member(row: MembershipRow, email: str) -> Member:
    allowed = permissions.granted_permissions(
        row.permission_set, row.permission_added, row.permission_removed
    )
    return Member(**row.model_dump(), id=row.person_id, email=email, permissions=allowed, is_protected=False)


async def load_person_by_email(database: Database, email: str) -> PersonRow | None:
    return await database.read_first(None, select(PersonRow).where(PersonRow.email == email))


async def _get_or_create_person(session: AsyncSession, email: str) -> PersonRow:
    new = insert(PersonRow).values(email=email)
    upsert = new.on_conflict_do_update(index_elements=["email"], set_={"email": email})
    row: PersonRow = (await session.exec(upsert.returning(PersonRow))).scalar_one()
    return row


async def get_or_create_instance_admin(database: Database, email: str) -> Member:
    """The instance admin belongs to every organisation, and has no membership row in any."""
    if (row := await load_person_by_email(database, email)) is None:
        async with database.session() as session:
            row = await _get_or_create_person(session, email)
    membership = MembershipRow(
        person_id=row.id,
        permission_set=SetName.ADMIN,
        permission_added=[],
        permission_removed=[],
        disabled_at=None,
        created_at=row.created_at,
        updated_at=row.created_at,
    )
    return _as_member(membership, email).model_copy(update={"is_protected": True})


async def load_members(database: Database, scope: Scope) -> list[Member]:
    listed = _MEMBERS.where(MembershipRow.org_id == scope.org_id).order_by(PersonRow.email)
    return [_as_member(*row) for row in await database.read_tuples(scope, listed)]


async def _end_sign_ins_if_enabled_nowhere(session: AsyncSession, person_id: UUID) -> None:
    """Without this, letting a person back in would revive a sign-in on a lost laptop.

    It is also called before a person gains access, because they may have lost it with a deleted organisation, or
    by a change of ADMIN_EMAIL.
    """
    is_enabled_somewhere = exists().where(
        col(MembershipRow.person_id) == person_id, col(MembershipRow.disabled_at).is_(None)
    )
    # The codes go first, because one that is being exchanged just now adds a sign-in.
    for table in (CodeRow, SignInRow):
        theirs = update(table).where(col(table.person_id) == person_id, ~is_enabled_somewhere)
        await session.exec(theirs.values(is_spent=True))


async def add_member(database: Database, scope: Scope, email: str, grant: dict[str, Any]) -> Member:
    async with changing_access(database, scope) as change:
        person_id = (await _get_or_create_person(change.session, email)).id
        await _end_sign_ins_if_enabled_nowhere(change.session, person_id)
        new = insert(MembershipRow).values(org_id=scope.org_id, person_id=person_id, **grant)
        if row := await change.session.scalar(new.on_conflict_do_nothing().returning(MembershipRow)):
            return _as_member(row, email)
    raise ConflictError(f"{email} is already a member")


async def _lock_member(change: AccessChange, person_id: UUID) -> tuple[MembershipRow, Member]:
    """Nobody can change a member who has more. The person's row is locked too, against other organisations' changes."""
    one = _MEMBERS.where(MembershipRow.org_id == change.scope.org_id, MembershipRow.person_id == person_id)
    if (found := (await change.session.exec(one.with_for_update(key_share=True))).first()) is None:
        raise NotFoundError("no member has that id")
    member = _as_member(*found)
    change.scope.require(*member.permissions)
    return found[0], member


async def _is_asked_by_last_admin(change: AccessChange, member: Member) -> bool:
    rows = await change.session.exec(_MEMBERS.where(MembershipRow.org_id == change.scope.org_id))
    is_last = permissions.is_last_admin(member, [_as_member(*row) for row in rows])
    return is_last and change.is_asked_by(member.id)


async def replace_grant(
    database: Database,
    scope: Scope,
    person_id: UUID,
    grant_for: Callable[[Member], dict[str, Any]],
    *,
    confirm_last_admin: bool,
) -> tuple[Member, ChangedMember]:
    """`grant_for` is given the member under lock. Returns the member before and after the change."""
    async with changing_access(database, scope) as change:
        row, before = await _lock_member(change, person_id)
        row.sqlmodel_update(grant_for(before))
        if _as_member(row, before.email) != before:
            row.updated_at = change.now
        after = _as_member(row, before.email)
        is_demoted = not set(before.permissions) <= set(after.permissions)
        if is_demoted and not confirm_last_admin and await _is_asked_by_last_admin(change, before):
            raise LastAdminError
        rows = {key_row.id: key_row for key_row in await change.load_working_key_rows()}
        narrowed = after.stronger_keys_among(list(map(key_from_row, rows.values())), change.now)
        for key in narrowed:
            key.permissions = [one for one in key.permissions if one in after.permissions_for_keys]
            rows[key.id].permissions = list(key.permissions)
        return before, ChangedMember(**dict(after), narrowed_keys=narrowed)


async def enable_member(database: Database, scope: Scope, person_id: UUID) -> tuple[Member, Member]:
    """Returns the member before and after the change."""
    async with changing_access(database, scope) as change:
        row, before = await _lock_member(change, person_id)
        await _end_sign_ins_if_enabled_nowhere(change.session, person_id)
        if row.disabled_at:
            row.disabled_at, row.updated_at = None, change.now
        return before, _as_member(row, before.email)


async def disable_member(
    database: Database,
    scope: Scope,
    person_id: UUID,
    keep: list[str],
    check_kept: Callable[[Key], None],
    *,
    remove: bool,
) -> tuple[Member, DisabledMember]:
    """Returns the member before and after the change. With `remove`, the membership is then deleted."""
    async with changing_access(database, scope) as change:
        row, before = await _lock_member(change, person_id)
        if await _is_asked_by_last_admin(change, before):
            raise ForbiddenError(
                "this key belongs to that member, who is the last admin; make another admin first"
            )
        if keep and change.is_asked_by(person_id):
            raise ForbiddenError(
                "this key belongs to that member, so it cannot keep their keys; ask another admin"
            )
        affected = await disable_or_keep_descendants(change, person_id, keep, check_kept)
        if not row.disabled_at:
            row.disabled_at = row.updated_at = change.now
        after = DisabledMember(**dict(_as_member(row, before.email)), **dict(affected))
        if remove:
            await change.session.delete(row)
        await change.session.flush()
        await _end_sign_ins_if_enabled_nowhere(change.session, person_id)
        return before, after
