from fastapi import APIRouter

from runscore_contracts.people import Grant, Member, MemberDefaults, NewMember, PermissionSet
from runscore_query.members import service
from runscore_query.web.ignored_input import NO_INPUT
from runscore_query.web.paths import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["members"], route_class=SmallBodyRoute)


@router.get("/permission-sets")
async def list_permission_sets(
    backends: UsesBackends, scope: Scope = scope_for(service.permission_sets)
) -> list[PermissionSet]:
    return await service.permission_sets(backends, scope)


@router.get("/users/defaults")
async def get_member_defaults(
    backends: UsesBackends, scope: Scope = scope_for(service.defaults)
) -> MemberDefaults:
    """What a new member gets unless told otherwise."""
    return await service.defaults(backends, scope)


@router.get("/users")
async def list_members(backends: UsesBackends, scope: Scope = scope_for(service.every)) -> list[Member]:
    """By address, with the disabled ones."""
    return await service.every(backends, scope)


@router.post("/users", status_code=201)
async def add_member(
    body: NewMember, backends: UsesBackends, scope: Scope = scope_for(service.add)
) -> Member:
    """Nobody can grant what they lack."""
    return await service.add(backends, scope, body)


@router.get("/users/{user_id}")
async def get_member(user_id: str, backends: UsesBackends, scope: Scope = scope_for(service.get)) -> Member:
    return await service.get(backends, scope, row_id(user_id, "member"))


@router.put("/users/{user_id}")
async def replace_member(
    user_id: str, body: Grant, backends: UsesBackends, scope: Scope = scope_for(service.replace)
) -> Member:
    """Replace what a member may do. It holds from their next request."""
    return await service.replace(backends, scope, row_id(user_id, "member"), body)


@router.delete("/users/{user_id}", dependencies=NO_INPUT)
async def disable_member(
    user_id: str, backends: UsesBackends, scope: Scope = scope_for(service.disable)
) -> Member:
    """Disable a member, in this organisation only."""
    return await service.disable(backends, scope, row_id(user_id, "member"))


@router.post("/users/{user_id}/enable")
async def enable_member(
    user_id: str, backends: UsesBackends, scope: Scope = scope_for(service.enable)
) -> Member:
    return await service.enable(backends, scope, row_id(user_id, "member"))
