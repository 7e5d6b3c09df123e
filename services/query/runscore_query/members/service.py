from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from runscore_contracts.people import Grant, Member, MemberDefaults, NewMember, PermissionSet
from runscore_contracts.states import Permission
from runscore_domain.errors import ConflictError, ForbiddenError, NotFoundError
from runscore_domain.permissions import DEFAULT_SET, SETS, granted_permissions, known_permissions
from runscore_runtime.auth.permissions import needs
from runscore_runtime.backends import Backends
from runscore_store.database.scope import Scope
from runscore_store.records import audit
from runscore_store.records.access import members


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


@needs(Permission.USERS_READ)
async def list_members(backends: Backends, scope: Scope) -> list[Member]:
    """By address, with the disabled ones."""
    stored = await members.load_members(backends.database, scope)
    others = [one for one in stored if one.email != backends.keyring.admins_email]
    return await _list_instance_admins(backends) + others


@needs(Permission.USERS_READ)
async def get_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    for member in await list_members(backends, scope):
        if member.id == user_id:
            return member
    raise NotFoundError("no member has that id")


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
    member = await members.add_member(backends.database, scope, new.email, grant)
    await audit.add_audit_entry(
        backends.database, scope, "member.added", member.email, _describe_member_grant(member)
    )
    return member


async def _change_member_and_audit(
    backends: Backends,
    scope: Scope,
    user_id: UUID,
    action: str,
    changes_to: Callable[[Member, datetime], dict[str, Any]],
) -> Member:
    def changes_unless_superior(member: Member, now: datetime) -> dict[str, Any]:
        scope.require(*member.permissions)
        return changes_to(member, now)

    if any(admin.id == user_id for admin in await _list_instance_admins(backends)):
        raise ForbiddenError("the instance admin is changed only through ADMIN_EMAIL")
    before, after = await members.change_member(backends.database, scope, user_id, changes_unless_superior)
    if before != after:
        change = f"{_describe_member_grant(before)} → {_describe_member_grant(after)}"
        detail = change if before.disabled_at == after.disabled_at else ""
        await audit.add_audit_entry(backends.database, scope, f"member.{action}", after.email, detail)
    return after


@needs(Permission.USERS_UPDATE)
async def replace_member(
    backends: Backends, scope: Scope, user_id: UUID, grant: Grant, seen_at: datetime | None = None
) -> Member:
    """Replace what a member may do. It holds from their next request."""
    # `seen_at` is the `updated_at` that its editor started from.

    def changes_to(member: Member, _: datetime) -> dict[str, Any]:
        changes = _validated_grant_fields(scope, grant)
        if seen_at not in (None, member.updated_at) and changes != member.model_dump(include=set(changes)):
            raise ConflictError("the member has been changed meanwhile")
        return changes

    return await _change_member_and_audit(backends, scope, user_id, "changed", changes_to)


@needs(Permission.USERS_DELETE)
async def disable_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    """Disable a member, in this organisation only."""
    if user_id == scope.person_id and not scope.is_instance_admin:
        raise ForbiddenError("you cannot disable yourself; ask another admin")
    return await _change_member_and_audit(
        backends, scope, user_id, "disabled", lambda one, now: {"disabled_at": one.disabled_at or now}
    )


@needs(Permission.USERS_DELETE)
async def enable_member(backends: Backends, scope: Scope, user_id: UUID) -> Member:
    _require_right_to_grant(scope, [])
    return await _change_member_and_audit(
        backends, scope, user_id, "enabled", lambda *_: {"disabled_at": None}
    )
