"""Routes for API keys."""

import secrets
from datetime import UTC, datetime
from uuid import UUID

from fastapi import APIRouter

from runscore_contracts.access import CreatedKey, Introspection, Key, KeyRequest, Secret, SignInLink
from runscore_contracts.states import Permission
from runscore_query.web.row_ids import row_id
from runscore_query.web.small_bodies import SmallBodyRoute
from runscore_runtime.auth.bearer import AnyCaller, needs, require
from runscore_runtime.auth.keyring import digest_of
from runscore_runtime.backends import UsesBackends
from runscore_runtime.http.errors import ApiError
from runscore_store.access import keys

router = APIRouter(tags=["keys"], route_class=SmallBodyRoute)


def _new_secret() -> str:
    return f"rs_{secrets.token_hex(24)}"


def _changeable(key_id: str) -> UUID:
    if (found := row_id(key_id, "key")) == keys.ADMIN_ID:
        raise ApiError(403, "the bootstrap admin's key is changed only through ADMIN_KEY")
    return found


@router.get("/keys", dependencies=needs(Permission.KEYS_READ))
async def list_keys(backends: UsesBackends) -> list[Key]:
    """Every key, oldest first, without its secret."""
    admin = {"name": backends.keyring.admin.name, "permissions": list(Permission)}
    return [
        key.model_copy(update=admin) if key.id == keys.ADMIN_ID else key
        for key in await keys.list_all(backends.database)
        if key.id != keys.ADMIN_ID or backends.settings.admin_key
    ]


@router.post("/keys", dependencies=needs(Permission.KEYS_CREATE), status_code=201)
async def create_key(request: KeyRequest, caller: AnyCaller, backends: UsesBackends) -> CreatedKey:
    """A key can grant only the permissions that it has."""
    wanted = [Permission.EVENTS_ADD] if request.permissions is None else request.permissions
    granted = [permission for permission in Permission if permission in wanted]
    require(caller, *granted)
    if request.expires_at and request.expires_at <= datetime.now(UTC):
        raise ApiError(422, "expires_at: must be in the future")
    secret = request.key or _new_secret()
    if request.name == backends.keyring.admin.name:
        raise ApiError(409, "a key already has that name")
    if backends.keyring.is_admins(digest_of(secret)):
        raise ApiError(409, "that secret cannot be used")
    key = await keys.create(backends.database, request.name, digest_of(secret), granted, request.expires_at)
    ignored = sorted(set(wanted) - set(granted))
    return CreatedKey(**dict(key), key=None if request.key else secret, ignored_permissions=ignored)


@router.post("/keys/{key_id}/disable", dependencies=needs(Permission.KEYS_DISABLE))
async def disable_key(key_id: str, backends: UsesBackends) -> Key:
    """For good. It stops working everywhere within 5 s."""
    key = await keys.disable(backends.database, _changeable(key_id))
    backends.keyring.forget()
    return key


@router.post("/keys/{key_id}/regenerate", dependencies=needs(Permission.KEYS_REGENERATE))
async def regenerate_key(key_id: str, caller: AnyCaller, backends: UsesBackends) -> Secret:
    """Replace the secret. The caller must have every permission that the key has."""
    key = await keys.get(backends.database, _changeable(key_id))
    require(caller, *key.permissions)
    secret = _new_secret()
    await keys.replace_secret(backends.database, key.id, digest_of(secret))
    backends.keyring.forget()
    return Secret(key=secret)


@router.get("/auth/introspect")
async def introspect(caller: AnyCaller) -> Introspection:
    """What the key that asks may do."""
    permissions = [permission for permission in Permission if permission in caller.permissions]
    return Introspection(valid=True, key_id=caller.key_id, name=caller.name, permissions=permissions)


@router.post("/auth/sign-in-link")
async def create_sign_in_link(caller: AnyCaller, backends: UsesBackends) -> SignInLink:
    """A link that signs one browser in as this key, within an hour."""
    return SignInLink(path=await backends.keyring.new_link(caller))
