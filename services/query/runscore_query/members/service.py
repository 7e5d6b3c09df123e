from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from runscore_contracts.access import Ancestor, DescendantKeys, KeepQuery
from runscore_contracts.people import (
    ChangedMember,
    DisabledMember,
    Grant,
    GrantChange,
    Member,
    MemberDefaults,
    NewMember,
    PermissionSet,
)
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, ForbiddenError, NotFoundError
from runscore_domain.permissions import DEFAULT_SET, SETS, granted_permissions, known_permissions
from runscore_query.access import service as keys
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.one_transaction import one_transaction
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.access import members
from runscore_store.records.access.members import LastAdminError as LastAdminError


async def _list_instance_admins(backends: Backends) -> list[Member]:
    email = backends.keyring.admins_email
    return [await members.get_or_create_instance_admin(backends.database, email)] if email else []


def _require_right_to_grant(scope: Scope, permissions: list[Permission]) -> None:
    scope.require(*permissions)
    if scope.until:
        raise ForbiddenError("a key that expires cannot give access to a person, whose access does not")


def _validated_grant_fields(scope: Scope, grant: Grant) -> dict[str, Any]:
    name = grant.permission_set or DEFAULT_SET
    added = known_permissions(grant.permission_added or ())
    removed = known_permissions(grant.permission_removed or ())
    _require_right_to_grant(scope, granted_permissions(name, added, removed))
    return {"permission_set": name, "permission_added": added, "permission_removed": removed}


def _describe_member_grant(member: Member) -> str:
    added = [f"+{one}" for one in member.permission_added]
    removed = [f"-{one}" for one in member.permission_removed]
    return " ".join([member.permission_set, *added, *removed])


async def _load_members_and_admins(backends: Backends, scope: Scope) -> list[Member]:
    stored = await members.load_members(backends.database, scope)
    others = [one for one in stored if one.email != backends.keyring.admins_email]
    return await _list_instance_admins(backends) + others


async def _load_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    for member in await _load_members_and_admins(backends, scope):
        if member.id == user_id:
            return member
    raise NotFoundError("no member has that id")


@needs(Permission.USERS_READ)
async def list_members(backends: Backends, scope: Scope) -> list[Member]:
    """By address, with the disabled ones."""
    return await _load_members_and_admins(backends, scope)


@needs(Permission.USERS_READ)
async def get_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    return await _load_member(backends, scope, user_id)


@needs()
async def list_permission_sets(_: Backends, __: Scope) -> list[PermissionSet]:
    return [
        PermissionSet(name=name, permissions=known_permissions(permissions))
        for name, permissions in SETS.items()
    ]


@needs()
async def get_member_defaults(_: Backends, __: Scope) -> MemberDefaults:
    """What a new member gets unless told otherwise."""
    return MemberDefaults(permission_set=DEFAULT_SET, permissions=known_permissions(SETS[DEFAULT_SET]))


@needs(Permission.USERS_CREATE)
async def add_member(backends: Backends, scope: Scope, new: NewMember) -> Member:
    """Nobody can grant what they lack."""
    grant = _validated_grant_fields(scope, new)
    if new.email == backends.keyring.admins_email:
        raise ConflictError(f"{new.email} is already a member")
    async with one_transaction(backends.database) as change:
        member = await members.add_member(change, scope, new.email, grant)
        await audit.add_audit_entry(
            change.held, scope, "member.added", member.email, _describe_member_grant(member)
        )
    return member


async def _refuse_instance_admin(backends: Backends, user_id: UUID) -> None:
    if any(admin.id == user_id for admin in await _list_instance_admins(backends)):
        raise ForbiddenError("the instance admin is changed only through ADMIN_EMAIL")


@needs(Permission.USERS_UPDATE)
async def replace_member(
    backends: Backends, scope: Scope, user_id: UUID, grant: GrantChange, seen_at: datetime | None = None
) -> ChangedMember:
    """Replace what a member may do. It holds from their next request, and their keys lose what they lose."""
    # `seen_at` is the `updated_at` that its editor started from.

    def grant_for(member: Member) -> dict[str, Any]:
        changes = _validated_grant_fields(scope, grant)
        if seen_at not in (None, member.updated_at) and changes != member.model_dump(include=set(changes)):
            raise ConflictError("the member has been changed meanwhile")
        return changes

    await _refuse_instance_admin(backends, user_id)
    async with one_transaction(backends.database) as change:
        before, after = await members.replace_grant(
            change, scope, user_id, grant_for, confirm_last_admin=grant.confirm_last_admin
        )
        was, now = _describe_member_grant(before), _describe_member_grant(after)
        if was != now:
            await audit.add_audit_entry(change.held, scope, "member.changed", after.email, f"{was} → {now}")
        for key in after.narrowed_keys:
            detail = f"with {after.email}, to {' '.join(key.permissions) or 'nothing'}"
            await audit.add_audit_entry(change.held, scope, "key.narrowed", key.name, detail)
    backends.keyring.forget()
    return after


@needs(Permission.USERS_DELETE)
async def list_keys_of_member(backends: Backends, scope: Scope, user_id: UUID) -> DescendantKeys:
    """The keys that would be disabled with this member."""
    member = await _load_member(backends, scope, user_id)
    return await keys.load_descendant_keys(
        backends, scope, Ancestor(kind="person", id=user_id, name=member.email)
    )


async def _disable_member_and_keys(
    backends: Backends, scope: Scope, user_id: UUID, keep: list[str], *, remove: bool
) -> DisabledMember:
    await _refuse_instance_admin(backends, user_id)
    if user_id == scope.person_id:
        raise ForbiddenError(f"you cannot {'remove' if remove else 'disable'} yourself; ask another admin")
    check_kept = partial(keys.require_right_to_own, scope)
    async with one_transaction(backends.database) as change:
        before, after = await members.disable_member(change, scope, user_id, keep, check_kept, remove=remove)
        if remove or not before.disabled_at:
            action = "member.removed" if remove else "member.disabled"
            await audit.add_audit_entry(change.held, scope, action, after.email)
        await keys.audit_affected_keys(change, scope, after, after.email)
    backends.keyring.forget()
    return after


@needs(Permission.USERS_DELETE)
async def disable_member(backends: Backends, scope: Scope, user_id: UUID, query: KeepQuery) -> DisabledMember:
    """Disable a member, in this organisation only, with the keys that descend from them and are not kept."""
    return await _disable_member_and_keys(backends, scope, user_id, query.keep, remove=False)


@needs(Permission.USERS_DELETE)
async def remove_member(backends: Backends, scope: Scope, user_id: UUID, query: KeepQuery) -> DisabledMember:
    """Disable a member and their keys, and take the member off the list. Their labels and recorded changes stay."""
    return await _disable_member_and_keys(backends, scope, user_id, query.keep, remove=True)


@needs(Permission.USERS_DELETE)
async def enable_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    """The keys that were disabled with the member stay disabled."""
    _require_right_to_grant(scope, [])
    await _refuse_instance_admin(backends, user_id)
    async with one_transaction(backends.database) as change:
        before, after = await members.enable_member(change, scope, user_id)
        if before.disabled_at:
            await audit.add_audit_entry(change.held, scope, "member.enabled", after.email)
    return after
