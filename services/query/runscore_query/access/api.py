from fastapi import APIRouter

from runscore_contracts.access import CreatedKey, Key, KeyRequest, Secret
from runscore_query.access import service
from runscore_query.web.paths import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import Scope, scope_for
from runscore_runtime.backends import UsesBackends

router = APIRouter(tags=["keys"], route_class=SmallBodyRoute)


@router.get("/keys")
async def list_keys(backends: UsesBackends, scope: Scope = scope_for(service.list_keys)) -> list[Key]:
    """Every key, oldest first, without its secret."""
    return await service.list_keys(backends, scope)


@router.post("/keys", status_code=201)
async def create_key(
    request: KeyRequest, backends: UsesBackends, scope: Scope = scope_for(service.create_key)
) -> CreatedKey:
    """A key can grant only the permissions that it has."""
    return await service.create_key(backends, scope, request)


@router.post("/keys/{key_id}/disable")
async def disable_key(
    key_id: str, backends: UsesBackends, scope: Scope = scope_for(service.disable_key)
) -> Key:
    """For good. It stops working everywhere within 5 s."""
    return await service.disable_key(backends, scope, row_id(key_id, "key"))


@router.post("/keys/{key_id}/regenerate")
async def regenerate_key(
    key_id: str, backends: UsesBackends, scope: Scope = scope_for(service.regenerate_key)
) -> Secret:
    """Replace the secret. The caller must have every permission that the key has."""
    return Secret(key=await service.regenerate_key(backends, scope, row_id(key_id, "key")))
