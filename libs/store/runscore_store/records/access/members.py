"""People, and their memberships."""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import DateTime, delete, exists, func
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select
from sqlmodel.ext.asyncio.session import AsyncSession

from runscore_contracts.people import Member, SetName
from runscore_domain import permissions
from runscore_domain.errors import ConflictError, NotFoundError
from runscore_store.database.connections import Database
from runscore_store.database.scope import Scope
from runscore_store.tables.access import MembershipRow, PersonRow, SignInRow

_MEMBERS = select(MembershipRow, PersonRow.email).join(PersonRow)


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


async def add_member(database: Database, scope: Scope, email: str, grant: dict[str, Any]) -> Member:
    async with database.session() as session:
        person_id = (await _get_or_create_person(session, email)).id
        new = insert(MembershipRow).values(org_id=scope.org_id, person_id=person_id, **grant)
        if row := await session.scalar(new.on_conflict_do_nothing().returning(MembershipRow)):
            return _as_member(row, email)
    raise ConflictError(f"{email} is already a member")


async def change_member(
    database: Database,
    scope: Scope,
    person_id: UUID,
    changes_to: Callable[[Member, datetime], dict[str, Any]],
) -> tuple[Member, Member]:
    """`changes_to` is given the member under lock, and the time. Returns the member before and after the change."""
    one = _MEMBERS.where(MembershipRow.org_id == scope.org_id, MembershipRow.person_id == person_id)
    async with database.session() as session:
        if (found := (await session.exec(one.with_for_update())).first()) is None:
            raise NotFoundError("no member has that id")
        (row, email), before = found, _as_member(*found)
        now = (await session.exec(select(func.runscore_now(type_=DateTime(timezone=True))))).one()
        row.sqlmodel_update(changes_to(before, now))
        if _as_member(row, email) != before:
            row.updated_at = now
        # A person who is disabled everywhere is signed out, or enabling them would revive a sign-in on a lost laptop.
        is_anywhere = exists().where(
            col(MembershipRow.person_id) == person_id, col(MembershipRow.disabled_at).is_(None)
        )
        await session.flush()
        await session.exec(delete(SignInRow).where(col(SignInRow.person_id) == person_id, ~is_anywhere))
        return before, _as_member(row, email)
